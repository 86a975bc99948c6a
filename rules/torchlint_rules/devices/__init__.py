"""TL2: devices and dtypes."""

"""TL4: slips that Python doesn't report."""

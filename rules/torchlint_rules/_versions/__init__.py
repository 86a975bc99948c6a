"""Which releases of torch a piece of code is meant for. Any family whose findings or fixes depend on that asks here."""

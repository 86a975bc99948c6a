"""Confirms findings by running a model. Only the `worker` package runs users' code."""

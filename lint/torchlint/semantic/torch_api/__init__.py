"""Uses of torch's API, and the versions that they are meant for."""

"""The parts of `speed.py`. Those that the peers' environment imports need no JAX."""

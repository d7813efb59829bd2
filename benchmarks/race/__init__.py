"""The parts of `speed.py` and `gpu.py`. Those that the peers import need no JAX."""

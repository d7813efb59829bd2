"""Tuning on a few labels: what trains in each mode, one training loop, and its Orbax state."""

"""Users' tables, in and out. Nothing here imports JAX."""

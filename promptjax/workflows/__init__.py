"""The jobs that the command line and the estimator share. Their checks import no JAX."""

"""The public Python interface."""

from promptjax.core.interrupts import keep_interrupts

keep_interrupts()  # Before JAX is imported.

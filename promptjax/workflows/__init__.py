"""The jobs that the command line and the estimator share."""

from collections.abc import Callable

# Takes each line that a job has to say while it runs.
Report = Callable[[str], object]

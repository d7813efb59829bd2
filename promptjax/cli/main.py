"""The `promptjax` program: runs a command until it ends or a signal stops it."""

import atexit
import gc
import signal
import sys
from collections.abc import Sequence

from promptjax.cli import signals
from promptjax.cli.commands import command_of
from promptjax.io import stopping


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    if argv is None and command_of(arguments) in ("classify", "perplexity"):
        # The libraries make many lasting objects, which the collector would search again and
        # again as they load: a fifth of a short job. Other commands need it to free weights.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    # A launcher has to stop its workers, and may take minutes to delete a TPU.
    with signals.heeded(patiently=arguments[:1] == ["launch"]):
        try:
            try:
                from promptjax.cli.running import run  # Slow: set the signal handlers first.

                return run(arguments)
            except Exception:
                stopping.check()  # A library may have turned the signal into an error of its own.
                raise
        except KeyboardInterrupt as error:
            number = error.number if isinstance(error, stopping.Stopped) else signal.SIGINT
            notes = getattr(error, "__notes__", ())
            # Python's own exit waits for threads, and crashes if one of JAX's is compiling.
            if argv is None or signals.in_job():
                signals.leave_for(number, notes)
            signals.say(signals.describe(number), *notes)
            return 128 + number

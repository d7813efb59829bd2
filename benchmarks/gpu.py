"""Checks parity and times scoring on an NVIDIA GPU, with no download, and writes one table.

    python3 benchmarks/gpu.py --output=gpu.md [--wheels=build/wheels]
    python3 benchmarks/gpu.py --rehearse --minutes=20    # the same steps, tiny and on a CPU

docs/devices.md says what each line means. The status is 1 if a line failed or parity was cut short.
"""

import os
import sys
import tempfile
import time
import zipfile
from collections.abc import Sequence
from pathlib import Path

from absl import app, flags

_ROOT = Path(__file__).resolve().parents[1]
# The default method's three models come first, with a decoder after a prefix.
_BY_IMPORTANCE = (
    "mpnet,nli,modernbert_cloze,gpt2_channel,minilm,smollm_chat,roberta_pseudo,smollm_perplexity"
)
_OUTPUT = flags.DEFINE_string("output", "build/gpu.md", "The table, rewritten after each line.")
_WHEELS = flags.DEFINE_string("wheels", None, "A folder of wheels, to use without installing them.")
_MINUTES = flags.DEFINE_float("minutes", 8, "What is not done by then is left out.")
_ROWS = flags.DEFINE_list("rows", _BY_IMPORTANCE, "Rows of speed.py to time, in this order.")
_SCALE = flags.DEFINE_float("scale", 30, "Multiplies the rows' numbers of texts.")
_TOGETHER = flags.DEFINE_integer(
    "together", None, "How many rows compile at once. Default: one for four cores.", lower_bound=1
)
_CHECKS = flags.DEFINE_list("checks", "classify,parity,tuning", "Which to run besides the rows.")
_REHEARSE = flags.DEFINE_bool("rehearse", False, "On a CPU, with two layers and a few texts.")
# To end the processes, and delete the checkpoints.
_LAST_SECONDS = 15


def prepare_environment(scratch: Path) -> None:
    """For this process and all that it starts."""
    folders = [str(_ROOT), str(_ROOT / "benchmarks")]
    if _WHEELS.value:
        if not (wheels := list(Path(_WHEELS.value).glob("*.whl"))):
            sys.exit(f"{_WHEELS.value} has no wheels. `make gpu-wheels` downloads them.")
        for wheel in wheels:
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(scratch / "wheels")
        folders.append(str(scratch / "wheels"))
    sys.path[:0] = folders
    inherited = filter(None, [os.environ.get("PYTHONPATH")])
    os.environ.update(
        PYTHONPATH=os.pathsep.join([*folders, *inherited]),
        # Once a platform is named, JAX fails without it and does not go on quietly with the CPU.
        JAX_PLATFORMS="cpu" if _REHEARSE.value else "cuda,cpu",
        XLA_PYTHON_CLIENT_PREALLOCATE="false",  # Many processes share the GPU.
        HF_HUB_OFFLINE="1",
        PROMPTJAX_CACHE=str(scratch / "cache"),
    )
    os.environ.setdefault("CUDA_VISIBLE_DEVICES", "0")  # We would use all, and PyTorch one.
    # Packages that came without bytecode would otherwise be compiled anew by every process.
    if not Path(app.__cached__).exists():
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = str(scratch / "bytecode")


def main(_: Sequence[str]) -> int:
    deadline = time.monotonic() + 60 * _MINUTES.value - _LAST_SECONDS
    with tempfile.TemporaryDirectory(prefix="promptjax-gpu-") as scratch:
        prepare_environment(Path(scratch))
        from gpu_check.stages import Stages  # Only now can its imports be found.

        stages = Stages(Path(_OUTPUT.value), Path(scratch), deadline, rehearse=_REHEARSE.value)
        return stages.run(
            _ROWS.value, scale=_SCALE.value, together=_TOGETHER.value, checks=_CHECKS.value
        )


if __name__ == "__main__":
    app.run(main)

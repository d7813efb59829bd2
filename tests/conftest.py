import json
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

# Set before JAX is imported. No test may reach a TPU's library, which asks for a cloud address.
os.environ["JAX_PLATFORMS"] = "cuda,cpu" if os.environ.get("PROMPTJAX_TEST_GPU") else "cpu"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
# The tests' tolerances are float32's, whatever this machine multiplies fastest.
os.environ["PROMPTJAX_AUTO_DTYPE"] = "float32"
_compilations = tempfile.TemporaryDirectory(prefix="promptjax-tests-")
_prepared = tempfile.TemporaryDirectory(prefix="promptjax-tests-")
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", _compilations.name)
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
# A tiny model takes far longer to compile than to run.
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")

import jax  # noqa: E402
import pytest  # noqa: E402

from promptjax.auto import plan, sources  # noqa: E402
from promptjax.cli.main import main  # noqa: E402
from promptjax.experiments import jobs  # noqa: E402
from tests import tiny  # noqa: E402

# The files that take longest. Begun last, one of them would keep the other workers waiting.
_SLOWEST = ("auto/test_cases", "runtime/test_mesh", "test_reference", "tuning/test_parity")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: not any(f"tests/{name}.py" in item.nodeid for name in _SLOWEST))


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, tmp_path_factory, monkeypatch):
    """Every test runs in an empty folder, so a relative path never leads into the checkout."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PROMPTJAX_CACHE", str(cache := tmp_path_factory.mktemp("cache")))
    (cache / "models").symlink_to(_prepared.name)  # Or each test would prepare its models anew.


@pytest.fixture(autouse=True)
def _optimised_if_real(request, monkeypatch):
    """Pre-trained models are compiled as a user's are, here and in any new process."""
    if real := request.node.get_closest_marker("real"):
        monkeypatch.setenv("JAX_DISABLE_MOST_OPTIMIZATIONS", "0")
    disabled = not real and os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] == "1"
    jax.config.update("jax_disable_most_optimizations", disabled)


@pytest.fixture
def tiny_plan(monkeypatch):
    """`auto` gets a tiny model for each source that it plans."""

    def planned(reading, effort):
        return {m: str(tiny.MODELS / tiny.SOURCES[m]) for m in plan.planned_models(reading, effort)}

    monkeypatch.setattr(sources, "planned_models", planned)
    monkeypatch.setattr(jobs, "planned_models", planned)


@pytest.fixture(scope="session")
def shared():
    """The folder of third-party data and reference scores, which the repository does not hold."""
    if not (folder := os.environ.get("PROMPTJAX_SHARED")):
        pytest.skip("PROMPTJAX_SHARED does not name the folder of data and reference scores")
    return Path(folder)


@dataclass
class Run:
    status: int
    out: str
    err: str

    @property
    def records(self):
        assert self.status == 0, self.err
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def cli(capsys):
    """Runs a command in this process. Keyword arguments become flags; a list repeats one."""

    def run(*words, **flags):
        arguments = list(words)
        for name, value in flags.items():
            values = value if isinstance(value, list) else [value]
            arguments += [f"--{name}={each}" for each in values]
        capsys.readouterr()
        return Run(main(arguments), *capsys.readouterr())

    return run


@pytest.fixture
def saved(tmp_path):
    """Save text or bytes, untranslated, under a name."""

    def save(content, name="in.csv", encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return save

import subprocess
import sys
import tarfile
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest

from promptjax import PromptClassifier, PromptjaxError
from promptjax.runtime.devices import Devices
from promptjax.tuning import checkpoints
from promptjax.tuning.checkpoints import Checkpoints

FULL_DISK = """
import resource, sys
from pathlib import Path
import jax.numpy as jnp, numpy as np
from promptjax import PromptjaxError
from promptjax.tuning.checkpoints import Checkpoints

arrays = list(map(jnp.asarray, np.random.default_rng(0).random((40, 100, 100))))
store = Checkpoints(Path("run"), Path("scratch"), identity="a", every=1)
store.save(1, arrays, {"step": 1})
resource.setrlimit(resource.RLIMIT_FSIZE, (20000, 20000))
try:
    store.save(2, arrays, {"step": 2})
except PromptjaxError as error:
    sys.exit(str(error))
"""


def store(identity="a"):
    return Checkpoints(Path("run"), Path("scratch"), identity=identity, every=1)


def test_a_failed_write_gives_one_line_and_keeps_the_checkpoint_before():
    process = subprocess.run([sys.executable, "-c", FULL_DISK], capture_output=True, text=True)
    assert "Traceback" not in process.stderr
    assert process.stderr.endswith("Cannot write a checkpoint to run: File too large.\n")
    assert (store().positions(), store().log(1)) == ([1], {"step": 1})


def test_changed_numbers_are_noticed():
    arrays = [jnp.asarray(np.random.default_rng(0).integers(256, size=50_000, dtype=np.uint8))]
    store().save(1, arrays, {"step": 1})
    np.testing.assert_array_equal(store().load(1, arrays, Devices()), arrays)
    largest = max(Path("run").rglob("d/*"), key=lambda path: path.stat().st_size)
    content = largest.read_bytes()
    largest.write_bytes(content[:9000] + bytes(100) + content[9100:])
    with pytest.raises(PromptjaxError, match="its numbers have changed"):
        store().load(1, arrays, Devices())


def test_without_a_lock_a_run_still_writes_nothing_into_anothers_folder():
    store("a").claim()
    with pytest.raises(PromptjaxError, match="Another run has taken"):
        store("b").save(1, [jnp.ones(1)], {"step": 1})
    assert not store().positions()


def test_only_files_that_stay_in_the_folder_are_unpacked():
    Path("file").write_text("x")
    Path("link").symlink_to("file")
    with tarfile.open("a.tar", "w") as archive:
        for source, name in [("file", "1/d/a"), ("file", "../out"), ("link", "1/link")]:
            archive.add(source, name)
    checkpoints._unpack(Path("a.tar"), Path("in"))
    assert {*map(str, Path().rglob("*"))} == {
        "file",
        "link",
        "a.tar",
        "in",
        "in/1",
        "in/1/d",
        "in/1/d/a",
    }


def test_demonstrations_are_refused_and_not_dropped():
    classifier = PromptClassifier(["bad", "good"], method="direct", demos="ensemble", model=".")
    with pytest.raises(PromptjaxError, match="`demos` has no part in tuning"):
        classifier.tune(["dull", "fun"], ["bad", "good"], mode="head")

"""Results keep their permissions, and working files are private."""

import os
import stat
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest

from promptjax.core.progress import silent
from promptjax.core.scores import Scores
from promptjax.io import paths
from promptjax.io.folders import staged_folder
from promptjax.pipeline import store as evidence
from promptjax.runtime.journal import journal_for
from promptjax.saved.sweep import SweepFolder
from promptjax.tuning.checkpoints import Checkpoints
from promptjax.tuning.orbax_io import save_weights


@pytest.fixture(autouse=True)
def umask():
    usual = os.umask(0o022)
    yield
    os.umask(usual)


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


def modes(folder):
    return {mode(each) for each in [folder, *Path(folder).rglob("*")]}


def open_up(folder):
    for each in [Path(folder), *Path(folder).rglob("*")]:
        each.chmod(0o755 if each.is_dir() else 0o644)


def save(*names):
    with staged_folder("saved", ours=["index", "sub", "added"]) as staged:
        for name in names:
            paths.write(staged / name, b"")


def keep_a_chunk(journal):
    journal(list, lambda *_: {"a": np.zeros(1)}, [], silent)


@pytest.fixture
def other_group():
    groups = [12345] if os.geteuid() == 0 else set(os.getgroups()) - {os.getegid()}
    return min(groups) if groups else pytest.skip("this user is in only one group")


def test_a_new_folder_follows_the_umask_and_is_private_until_it_is_whole():
    with staged_folder("saved", ours=["index"]) as staged:
        (staged / "index").touch()
        save_weights(staged / "trained", {"a": np.zeros(1)})
        assert {mode(staged), *map(mode, Path().iterdir())} == {0o700}
    assert modes("saved") == {0o755, 0o644}


def test_a_replaced_folder_and_each_thing_in_it_keep_their_modes():
    save("index", "sub/file")
    kept = {"saved": 0o700, "saved/index": 0o600, "saved/sub": 0o750, "saved/sub/file": 0o640}
    for name, each in kept.items():
        Path(name).chmod(each)
    save("index", "sub/file", "added")
    assert {name: mode(name) for name in kept} == kept
    assert mode("saved/added") == 0o644


def test_an_empty_folder_keeps_its_mode_and_gives_its_group(other_group):
    Path("saved").mkdir()
    os.chown("saved", -1, other_group)
    Path("saved").chmod(0o2770)
    save("index")
    assert mode("saved") == 0o2770
    assert Path("saved").stat().st_gid == Path("saved/index").stat().st_gid == other_group


def test_a_file_keeps_its_group_or_else_gives_the_new_one_nothing(other_group, monkeypatch):
    def refuse(*_):
        raise PermissionError

    (file := Path("out")).touch(0o640)
    os.chown(file, -1, other_group)
    paths.write(file, b"")
    assert (mode(file), file.stat().st_gid) == (0o640, other_group)
    monkeypatch.setattr(os, "chown", refuse)
    paths.write(file, b"")
    assert mode(file) == 0o600


def test_a_private_folder_has_ordinary_parents():
    assert mode(paths.private_folder(Path("a/b"))) == 0o700
    assert mode("a") == 0o755
    assert mode(paths.private_folder(Path("a"))) == 0o700


def test_the_evidence_is_private_and_the_cache_folder_is_as_the_user_has_it():
    scores = Scores(np.zeros((1, 1, 2), np.float32), np.zeros(1, bool))
    cache = Path(os.environ["PROMPTJAX_CACHE"])
    for _ in range(2):
        open_up(cache)
        evidence.write("a source", ["a text"], scores)
        assert (mode(cache), modes(cache / "evidence")) == (0o755, {0o700, 0o600})


def test_a_jobs_journal_is_private_and_a_sweeps_is_not():
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt), journal_for("out") as journal:
            keep_a_chunk(journal)
            raise KeyboardInterrupt
        assert modes("out.unfinished") == {0o700, 0o600}
        open_up("out.unfinished")
    keep_a_chunk(SweepFolder("sweep").scores)
    assert modes("sweep") == {0o755, 0o644}


def test_checkpoints_are_private():
    store = Checkpoints(Path("work/run"), Path("scratch"), identity="a", every=1)
    store.save(1, [jnp.zeros(1)], {"step": 1})
    assert (mode("work"), modes("work/run")) == (0o755, {0o700, 0o600})
    open_up("work")
    store.adopt(overwrite=False)
    assert (mode("work"), modes("work/run")) == (0o755, {0o700, 0o600})

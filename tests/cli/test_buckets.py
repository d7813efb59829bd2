"""gs:// paths, with a stand-in for the bucket. No cloud library is imported."""

import json
from pathlib import Path

import fsspec
import pytest

from promptjax.errors import PromptjaxError
from promptjax.io import paths
from promptjax.io.folders import staged_folder
from promptjax.tuning.trainer import Trainer
from tests import tiny

TASK = {"labels": "bad,good", "template": "{text} It was {label}."}
CLOZE = TASK | {"model": tiny.MODELS / "bert", "method": "cloze"}


class Buckets(fsspec.AbstractFileSystem):
    """Flat names, no folders, and only the bucket `b`."""

    protocol, cachable = "gs", False
    objects = None

    def _name(self, path):
        if not (name := self._strip_protocol(path)).startswith("b/"):
            raise FileNotFoundError(path)
        return name

    def find(self, path):
        name = self._name(path)
        return sorted(each for each in self.objects if f"{each}/".startswith(f"{name}/"))

    def ls(self, path, detail):
        if not (found := self.find(path)):
            raise FileNotFoundError(path)
        return sorted({"/".join(each.split("/")[: path.count("/") + 2]) for each in found})

    def isfile(self, path):
        return self._name(path) in self.objects

    def cat_file(self, path):
        if not self.isfile(path):
            raise FileNotFoundError(path)
        return self.objects[self._name(path)]

    def pipe_file(self, path, content):
        self.objects[self._name(path)] = content

    def rm_file(self, path):
        if self.objects.pop(path, None) is None:
            raise FileNotFoundError(path)

    def cp_file(self, source, target):
        self.pipe_file(target, self.cat_file(source))

    def get_file(self, path, local):
        Path(local).write_bytes(self.cat_file(path))

    def put_file(self, local, path):
        self.pipe_file(path, Path(local).read_bytes())


@pytest.fixture(autouse=True)
def bucket(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = tiny.write_csv(Path("in.csv"), text=tiny.texts(6), label=[0, 1] * 3)
    monkeypatch.setattr(Buckets, "objects", {"b/in.csv": source.read_bytes()})
    fsspec.register_implementation("gs", Buckets, clobber=True)
    return Buckets.objects


@pytest.fixture
def zonal(bucket, monkeypatch):
    """It renames and cannot copy. Uploads break off if their name holds a word of the result."""
    breaking = []

    def cp_file(self, source, target):
        raise NotImplementedError("Zonal objects do not support rewrite.")

    def mv_file(self, source, target):
        bucket[self._name(target)] = bucket.pop(source)

    def put_file(self, local, path):
        self.pipe_file(path, Path(local).read_bytes())
        if any(word in path for word in breaking):
            bucket[path] = bucket[path][:1]
            raise ConnectionError("The stream broke.")

    for method in (cp_file, mv_file, put_file):
        monkeypatch.setattr(Buckets, method.__name__, method, raising=False)
    return breaking


def test_input_output_task_model_and_classifier(cli, bucket):
    bucket |= {f"b/model/{f.name}": f.read_bytes() for f in (tiny.MODELS / "bert").iterdir()}
    bucket["b/task.toml"] = b'labels = ["bad", "good"]\ntemplates = ["{text} It was {label}."]'
    expected = cli("classify", input="in.csv", **CLOZE).records
    remote = {"task": "gs://b/task.toml", "model": "gs://b/model", "method": "cloze"}
    run = cli("classify", input="gs://b/in.csv", output="gs://b/o.jsonl", save="gs://b/c", **remote)
    assert run.status == 0, run.err
    assert list(map(json.loads, bucket["b/o.jsonl"].splitlines())) == expected
    assert cli("classify", input="in.csv", classifier="gs://b/c/").records == expected
    names = {name.split("/")[1] for name in bucket}
    assert names == {"in.csv", "model", "task.toml", "o.jsonl", "c"}
    assert list(Path().iterdir()) == [Path("in.csv")]


def test_a_name_is_no_pattern_and_cannot_lead_out_of_its_folder(bucket):
    bucket |= {"b/m[1]/": b"", "b/m[1]/d/a": b"a", "b/m[1]/../out": b"", "b/m1/kept": b""}
    with paths.local_copy("gs://b/m[1]") as copy:
        assert [file for file in copy.parent.rglob("*") if file.is_file()] == [copy / "d/a"]
    paths.remove("gs://b/m[1]")
    assert set(bucket) == {"b/in.csv", "b/m1/kept"}


def test_a_failed_upload_leaves_the_old_classifier(cli, bucket, monkeypatch):
    assert cli("classify", input="in.csv", save="gs://b/c", **CLOZE).status == 0
    bucket["b/c/notes.txt"], before = b"mine", dict(bucket) | {"b/c/notes.txt": b"mine"}
    assert "--overwrite" in cli("classify", input="in.csv", save="gs://b/c", **CLOZE).err

    def refuse(*_):
        raise RuntimeError("503 Service Unavailable")

    with monkeypatch.context() as patch:
        patch.setattr(Buckets, "put_file", refuse)
        run = cli("classify", "--overwrite", input="in.csv", save="gs://b/c", seed=1, **CLOZE)
    assert (run.status, bucket) == (2, before)
    assert "503" in run.err
    assert not cli(
        "classify", "--overwrite", input="in.csv", save="gs://b/c", seed=1, **CLOZE
    ).status
    assert json.loads(bucket["b/c/classifier.json"])["options"]["seed"] == 1
    assert set(bucket) == set(before)


def test_a_save_that_was_stopped_halfway_can_be_repeated(cli, bucket, monkeypatch):
    copy = Buckets.cp_file

    def stop_at_the_manifest(self, source, target):
        if target.endswith(".json"):
            raise KeyboardInterrupt
        copy(self, source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Buckets, "cp_file", stop_at_the_manifest)
        assert cli("classify", input="in.csv", save="gs://b/c", **CLOZE).status == 130
    assert cli("classify", input="in.csv", save="gs://b/c", **CLOZE).status == 0
    assert set(bucket) == {"b/in.csv", "b/c/classifier.json", "b/c/decision.safetensors"}


def test_an_interrupt_while_a_folder_is_moved_in_waits_for_the_end(bucket, monkeypatch):
    bucket |= {"b/c/index": b"old", "b/c/a/1": b"old", "b/c/gone": b"old"}
    copy, interrupts = Buckets.cp_file, [KeyboardInterrupt]

    def interrupted(self, source, target):
        if target.endswith("a/2") and interrupts:
            raise interrupts.pop()
        copy(self, source, target)

    monkeypatch.setattr(Buckets, "cp_file", interrupted)
    new = ["a/1", "a/2", "index"]
    ours = ["index", "a", "gone"]
    with pytest.raises(KeyboardInterrupt), staged_folder("gs://b/c", ours=ours) as staged:
        for name in new:
            paths.write(staged / name, b"new")
    del bucket["b/in.csv"]
    assert bucket == {f"b/c/{name}": b"new" for name in new}


def test_an_interrupted_upload_of_a_folder_leaves_nothing(bucket, monkeypatch):
    put, before = Buckets.put_file, dict(bucket)

    def interrupted(*arguments):
        put(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(Buckets, "put_file", interrupted)
    with pytest.raises(KeyboardInterrupt), staged_folder("gs://b/c", ours=["index"]) as staged:
        (staged / "index").touch()
    assert bucket == before


def test_a_broken_upload_to_a_zonal_bucket_leaves_the_old_file(bucket, zonal):
    paths.write("gs://b/out", b"old")
    zonal.append("out")
    with pytest.raises(PromptjaxError, match="The stream broke"):
        paths.write("gs://b/out", b"new")
    assert (bucket["b/out"], len(bucket)) == (b"old", 2)


def test_a_bucket_that_cannot_move_is_refused_before_training(cli, bucket, zonal, monkeypatch):
    monkeypatch.setattr(Buckets, "mv_file", Buckets.cp_file)
    run = cli("tune", **TASK, model="in.csv", train="in.csv", mode="head", save="gs://b/c")
    assert (run.status, set(bucket)) == (2, {"b/in.csv"})
    assert "Cannot write gs://b/c: Zonal" in run.err


def test_tuning_in_a_zonal_bucket_outlasts_a_broken_upload_and_a_damaged_one(cli, bucket, zonal):
    flags = CLOZE | {"train": "in.csv", "mode": "head", "steps": 7, "checkpoint_every": 2}
    zonal.append("checkpoint-6")
    assert "The stream broke" in cli("tune", **flags, save="gs://b/c").err
    zonal.clear()
    bucket["b/c.unfinished/checkpoint-4.tar"] = b"damaged"
    # This is the name that earlier releases gave their only one.
    bucket["b/c.unfinished/checkpoint.tar"] = bucket.pop("b/c.unfinished/checkpoint-2.tar")
    run = cli("tune", **flags, save="gs://b/c")
    assert run.status == 0
    assert "warning: The checkpoint of step 4" in run.err
    assert "resuming after step 2 of 7" in run.err
    assert {name.split("/")[1] for name in bucket} == {"in.csv", "c"}
    assert cli("classify", input="in.csv", classifier="gs://b/c").records


def test_tuning_resumes_from_the_bucket_alone(cli, bucket, monkeypatch):
    flags = CLOZE | {"train": "gs://b/in.csv", "mode": "head", "steps": 6, "checkpoint_every": 2}
    take = Trainer.step

    def step(self, state, *, rate, step):
        if step == 5:
            raise KeyboardInterrupt
        return take(self, state, rate=rate, step=step)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "step", step)
        assert cli("tune", **flags, save="gs://b/c").status == 130
    assert list(Path().iterdir()) == [Path("in.csv")]
    assert "resuming after step 4 of 6" in cli("tune", **flags, save="gs://b/c").err
    assert {name.split("/")[1] for name in bucket} == {"in.csv", "c"}
    assert cli("tune", **flags, save="whole").status == 0
    got, expected = (cli("classify", input="in.csv", classifier=c) for c in ("gs://b/c", "whole"))
    assert got.records == expected.records


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"input": "gs://b/no.csv"}, "There is nothing at gs://b/no.csv"),
        ({"output": "gs://other/o.csv"}, "Cannot write gs://other/o.csv: there is no such bucket"),
        ({"output": "gs://b/in.csv"}, "which is an input"),
        ({"save": "gs://other/c"}, "no such bucket"),
        ({"save": "gs://b/"}, "is a whole bucket"),
        ({"save": "gs://b/c", "output": "gs://b/c/o.csv"}, "a folder of its own"),
    ],
)
def test_mistakes_are_found_before_the_model_loads(cli, flags, message):
    run = cli("classify", **TASK | {"input": "gs://b/in.csv", "model": "in.csv"} | flags)
    assert run.status == 2
    assert message in run.err

"""On an accelerator, threads work on the next chunks while the caller writes one."""

import threading
from pathlib import Path

import pytest

from promptjax.models.language_model import LanguageModel
from promptjax.runtime.devices import Devices
from promptjax.runtime.overlap import overlapped
from tests import tiny


def test_two_items_are_worked_on_at_once_and_come_back_in_order():
    together, read = threading.Barrier(2, timeout=60), []

    def work(number):
        if number:  # The first is done alone.
            together.wait()
        return -number

    items = (read.append(number) or number for number in range(7))
    for number, pair in enumerate(overlapped(work, items, threads=2)):
        assert pair == (number, -number)
        assert len(read) <= number + 3
    assert len(read) == 7


def test_a_failure_reaches_the_caller_after_the_results_before_it():
    results = overlapped(lambda number: 6 // number, [3, 2, 0, 1], threads=2)
    assert [next(results), next(results)] == [(3, 2), (2, 3)]
    with pytest.raises(ZeroDivisionError):
        next(results)


@pytest.mark.parametrize("flags", [{"labels": "film,plot"}, {}])
def test_a_command_writes_the_same_file_with_threads(cli, flags, monkeypatch):
    monkeypatch.setattr(LanguageModel, "chunk_size", lambda *_, **__: 8)
    tiny.write_csv(Path("in.csv"), text=tiny.texts(50))
    words = ["classify", "--nocache"] if flags else ["perplexity"]
    for threads in (0, 2):
        monkeypatch.setattr(Devices, "feeders", threads)
        run = cli(
            *words, input="in.csv", model=tiny.MODELS / "bert", output=f"{threads}.csv", **flags
        )
        assert run.status == 0, run.err
    assert Path("0.csv").read_bytes() == Path("2.csv").read_bytes()

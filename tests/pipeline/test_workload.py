from types import SimpleNamespace

import numpy as np
import pytest

from promptjax.pipeline import repeats
from promptjax.pipeline.workload import DistinctTexts, spoken_duration


@pytest.mark.parametrize("count", [0, 700, 100_000])
def test_distinct_texts_are_counted_in_little_memory(count):
    distinct = DistinctTexts()
    for start in [*range(0, count, 2000)] * 2:
        distinct.add([f"text {n}" for n in range(start, min(start + 2000, count))])
    assert len(distinct) == pytest.approx(count, rel=0.05)
    assert len(distinct.sample) < 10_000


@pytest.mark.parametrize(
    ("seconds", "words"),
    [(2, "10 seconds"), (57, "1 minute"), (1000, "17 minutes"), (9000, "2.5 hours")],
)
def test_durations(seconds, words):
    assert spoken_duration(np.float64(seconds)) == words


def test_texts_that_were_forgotten_are_asked_again(monkeypatch):
    monkeypatch.setattr(repeats, "_BYTES_AN_ENTRY", 1000)
    monkeypatch.setattr(repeats, "_MOST_BYTES", 3500)  # Room for three texts.
    memory = repeats.Repeats([SimpleNamespace(prompts=SimpleNamespace(templates=[]), classes=[0])])
    # All are split before any is joined, as when threads run ahead.
    chunks = [memory.split(each) for each in ("aba", "cda", "bad", "")]
    assert ["".join(chunk.new) for chunk in chunks] == ["ab", "cd", "b", ""]
    for chunk, texts in zip(chunks, ("aba", "cda", "bad", ""), strict=True):
        results = {"raw": np.array([*map(ord, chunk.new)], float).reshape(1, -1, 1)}
        assert memory.joined(chunk, results)["raw"].ravel().tolist() == [*map(ord, texts)]

import pytest

from promptjax.auto import names
from promptjax.prompts.names import spoken
from promptjax.prompts.verbalizer import Verbalizer


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("card_not_working", "card not working"),
        ("CardNotWorking", "card not working"),
        ("CARD_NOT_WORKING", "card not working"),
        ("science/technology", "science or technology"),
        ("I/O", "I/O"),
        ("HR", "HR"),
        ("CI/CD", "CI/CD"),
        ("iPhone", "iPhone"),
        ("_", "_"),
    ],
)
def test_a_name_is_read_as_words(name, words):
    assert spoken(name) == words


@pytest.mark.parametrize(
    ("words", "are_codes"),
    [
        (["0", "1"], True),
        (["A", "B", "C"], True),
        (["LABEL_0", "LABEL_1"], True),
        (["-1", "1"], True),
        (["好", "差"], False),
        (["type 1 diabetes", "type 2 diabetes"], False),
        (["2fa", "billing"], False),
    ],
)
def test_codes(words, are_codes):
    assert names.are_codes(words) == are_codes


def test_a_denial_needs_the_name_that_it_denies():
    assert names.negated(["urgent", "not urgent"]) == [False, True]
    assert names.negated(["Non-toxic", "toxic"]) == [True, False]
    assert names.negated(["yes", "no", "?"]) == [False] * 3
    assert names.negated(["card not working", "notice", "unknown"]) == [False] * 3


@pytest.mark.parametrize(
    ("labels", "grades"),
    [
        ("Positive,NEGATIVE", [1, -1]),
        ("负面,中性,正面", [-1, 0, 1]),
        ("very_negative,negative,positive,very-positive", [-2, -1, 1, 2]),
        ("1 star,three stars,五星", [-2, 0, 2]),
        ("0=terrible,1=great", [-2, 2]),
        ("negative,positive,other", [-1, 1, None]),
        ("good,great", None),
        ("poor,good,very good,excellent", None),
        ("good,bad,billing,delivery", None),
    ],
)
def test_sentiment_grades(labels, grades):
    assert names.sentiment_grades(Verbalizer.of(labels)) == grades

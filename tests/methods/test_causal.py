"""The nine causal settings against their definitions in `naive.py`."""

from pathlib import Path

import numpy as np
import pytest
from scipy import special

from promptjax import PromptjaxError
from promptjax.methods.registry import METHODS
from promptjax.prompts.task import Example, Prompts
from tests import tiny
from tests.naive import naive

WORDS = ["very bad", "very good", "superb"]
TEMPLATES = ["{text} It was {label} .", "A {label} one: {text}"]
TEXTS = tiny.texts(3, longest=6)
DEMOS = [Example("a dull film", 0), Example("great fun", 2), Example("it is good", 1)]


def scorer(method, demos="none", *, templates=TEMPLATES, labels=WORDS, examples=DEMOS, **options):
    prompts = Prompts.of(labels, templates)
    return METHODS[method].build(
        tiny.model("gpt2"), prompts, demos=demos, demonstrations=examples, **options
    )


def by_definition(method, demos="none", *, templates=TEMPLATES, examples=DEMOS, **options):
    pairs = [(text, WORDS[label]) for text, label in examples]
    histories = {"none": [[]], "concat": [pairs], "ensemble": [[pair] for pair in pairs]}[demos]
    score = naive("gpt2").causal_scores
    return [
        [
            sum(score(t, x, WORDS, method, history, **options) for history in histories)
            for x in TEXTS
        ]
        for t in templates
    ]


@pytest.mark.parametrize("demos", ["none", "concat", "ensemble"])
@pytest.mark.parametrize("method", ["direct", "direct++", "channel"])
def test_the_nine_settings(method, demos):
    scores = scorer(method, demos, max_length=30)(TEXTS)
    np.testing.assert_allclose(scores.raw, by_definition(method, demos), atol=1e-4)


@pytest.mark.parametrize("method", ["direct", "channel"])
def test_the_sum_without_the_end_token(method):
    scores = scorer(method, reduction="sum", end_token=False)(TEXTS)
    expected = by_definition(method, reduce=np.sum, end=False)
    np.testing.assert_allclose(scores.raw, expected, atol=1e-4)


@pytest.mark.parametrize("demos", ["none", "concat"])
def test_words_before_the_text_stay_there_for_direct(demos):
    templates = ["Review: {text} Topic: {label}", TEMPLATES[0]]
    scores = scorer("direct", demos, templates=templates, max_length=30)(TEXTS)
    expected = by_definition("direct", demos, templates=templates)
    np.testing.assert_allclose(scores.raw, expected, atol=1e-4)


def test_channel_refuses_words_on_both_sides():
    with pytest.raises(PromptjaxError, match="both sides"):
        scorer("channel", templates=["Review: {text} Topic: {label}"])


@pytest.mark.parametrize("method", ["direct", "channel"])
def test_several_words_pool_and_a_demonstration_shows_the_first(method):
    labels = {"a": WORDS[:2], "b": WORDS[2:]}
    scores = scorer(method, "concat", labels=labels, examples=[Example("fun", 0)])(TEXTS)
    by_word = np.array(by_definition(method, "concat", examples=[Example("fun", 0)]))
    pooled = special.logsumexp(by_word[..., :2], axis=-1) - np.log(2)
    np.testing.assert_allclose(scores.raw, np.stack([pooled, by_word[..., 2]], -1), atol=1e-4)


@pytest.mark.parametrize("method", ["direct", "channel"])
def test_many_classes_spill_into_several_trees(method):
    words = [f"{a}{b}{b}{a}zz" for a in "bcdfghjk" for b in "bcdfghjk"]
    scores = scorer(method, labels=words, templates=TEMPLATES[:1])(TEXTS[:1])
    expected = naive("gpt2").causal_scores(TEMPLATES[0], TEXTS[0], words, method)
    np.testing.assert_allclose(scores.raw[0, 0], expected, atol=1e-4)


def test_a_word_that_starts_another_still_has_a_token_scored():
    options = {"labels": ["good", "good film"], "templates": "{text} {label}", "end_token": False}
    scores = scorer("direct", **options, reduction="sum")(["a"]).raw[0, 0]
    _, good, film = naive("gpt2").token_scores(naive("gpt2").encode("a good film"))
    np.testing.assert_allclose(scores, [good, good + film], atol=1e-4)


@pytest.mark.parametrize("method", ["direct", "channel"])
def test_whole_demonstrations_are_dropped_from_the_front_and_counted(method):
    # Room: 160 - start - end - 100 for the query - 5 or 6 for its statement = 52 or 53 tokens.
    # A demonstration has 10 for its text and 5 for its statement, so three fit and four do not.
    examples = [Example(" ".join([word] * 10), 0) for word in ("it", "was", "is", "one", "a")]
    options = {"templates": TEMPLATES[:1], "labels": ["bad", "good"], "max_length": 100}
    crowded = scorer(method, "concat", examples=examples, **options)
    assert "3 of 5 used" in crowded.notes[0]
    pairs = [(text, "bad") for text, _ in examples[2:]]
    expected = naive("gpt2").causal_scores(TEMPLATES[0], "fun", ["bad", "good"], method, pairs)
    np.testing.assert_allclose(crowded(["fun"]).raw[0, 0], expected, atol=1e-4)


@pytest.mark.parametrize("demos", ["concat", "ensemble"])
def test_no_room_for_any_demonstration_is_refused(demos):
    with pytest.raises(PromptjaxError, match="Lower `max_length`"):
        scorer("direct", demos, max_length=150)


@pytest.mark.parametrize(
    ("method", "template", "expected"),
    [
        ("direct", "R: {text}\nIt was {label}", "R: a dull film\nIt was very bad R: fun\nIt was"),
        ("direct", "{text} It was {label}\n\n", "a dull film It was very bad\n\nfun It was"),
        ("channel", "A {label} one\n{text}", "A very bad one\na dull film A very bad one\nfun"),
        ("channel", "\n{text}\nA {label} one", "A very bad one\na dull film\nA very bad one\nfun"),
    ],
)
def test_a_templates_line_breaks_are_kept(method, template, expected):
    built = scorer(method, "concat", templates=[template], examples=DEMOS[:1], end_token=False)
    tokenizer, prompt = tiny.model("gpt2").tokenizer, built.prompts[0]
    tokens = prompt.before[1:] + tokenizer.piece(built.forms[0] + "fun") + prompt.after
    assert tokens == tokenizer.piece(expected + " very bad" * (method == "direct"))


@pytest.mark.real
def test_a_line_break_under_gpt2(cli, saved):
    """The figures are those of transformers on the same tokens."""
    task = Path(__file__).parents[1] / "fixtures" / "cases" / "line_break.toml"
    texts = saved("text\nThe best meal I have had in years.\n")
    run = cli("classify", "--noend_token", "--scores", input=texts, task=task, method="direct")
    expected = [[-9.297, -7.163], [-8.827, -6.563]]
    np.testing.assert_allclose(run.records[0]["scores"], expected, atol=2e-3)

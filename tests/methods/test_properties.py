"""What must hold for every method: a raw score depends on its own text and nothing else."""

import functools
import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import load_file, save_file

from promptjax import PromptjaxError
from promptjax.methods.perplexity import Perplexity
from promptjax.methods.registry import METHODS as METHODS_BY_NAME
from promptjax.models.language_model import LanguageModel
from promptjax.prompts.task import Example, Prompts
from tests import tiny

TEMPLATES = ("{text} It was {label}.", "{label}: {text}")
DEMOS = [Example("a dull film", 0), Example("great fun", 1)]
METHODS = [
    ("roberta", "cloze"),
    ("bert", "nsp"),
    ("deberta", "nli"),
    ("mpnet", "embedding"),
    ("roberta", "perplexity"),
    ("gpt2", "perplexity"),
    ("gpt2", "direct none"),
    ("gpt2", "direct++ concat"),
    ("gpt2", "channel none"),
    ("gpt2", "channel ensemble"),
    (tiny.T5, "chat none"),
    (tiny.T5, "channel none"),
]
every_method = pytest.mark.parametrize(("name", "method"), METHODS)


def build(model, method, *, labels=("bad", "very good"), templates=TEMPLATES, **options):
    """A function from texts to `(numbers by text, shortened)`, and the limit on a text."""
    if method == "perplexity":
        scorer = Perplexity(model, **options)
    elif method in METHODS_BY_NAME:
        scorer = METHODS_BY_NAME[method].build(model, Prompts.of(labels, templates), **options)
    else:
        method, demos = method.split()
        prompts = Prompts.of(labels, templates)
        scorer = (
            METHODS_BY_NAME[method]
            .on(model.kind)
            .build(model, prompts, demos=demos, demonstrations=DEMOS, **options)
        )

    def run(texts, *progress):
        result = scorer(texts, *progress)
        numbers = result.log_likelihood if method == "perplexity" else result.raw.swapaxes(0, 1)
        return numbers, result.shortened

    return run, scorer.limit


@functools.cache
def scored(name, method, **model_options):
    return build(tiny.model(name, **model_options), method)[0]


@every_method
@settings(max_examples=5, deadline=None, derandomize=True, database=None)
@given(seed=st.integers(0, 2**16), count=st.integers(2, 30), longest=st.sampled_from([4, 15, 50]))
def test_a_score_is_the_same_alone_batched_and_reordered(name, method, seed, count, longest):
    texts = tiny.texts(count, seed=seed, longest=longest)
    together, _ = scored(name, method)(texts)
    order = np.random.default_rng(seed).permutation(count)
    # Another budget gives other shapes, and so other padding and other neighbours in a row.
    reordered, _ = scored(name, method, batch_tokens=256)([texts[i] for i in order])
    np.testing.assert_allclose(reordered, together[order], atol=1e-4, rtol=1e-6)
    for index in order[:2]:
        alone, _ = scored(name, method)([texts[index]])
        np.testing.assert_allclose(alone[0], together[index], atol=1e-4, rtol=1e-6)


@pytest.mark.parametrize(("name", "method"), [m for m in METHODS if m[1] != "perplexity"])
def test_templates_that_share_a_batch_or_a_prefix_do_not_affect_each_other(name, method):
    texts = tiny.texts(6)
    together, _ = scored(name, method)(texts)
    for index, template in enumerate(TEMPLATES):
        alone, _ = build(tiny.model(name), method, templates=[template])[0](texts)
        np.testing.assert_allclose(alone[:, 0], together[:, index], atol=1e-4)


@every_method
def test_an_empty_text_keeps_its_row(name, method):
    numbers, _ = scored(name, method)(["", "a film", " \n", "good"])
    assert np.isnan(numbers[[0, 2]]).all()
    np.testing.assert_allclose(numbers[[1, 3]], scored(name, method)(["a film", "good"])[0], 1e-5)
    assert np.isnan(scored(name, method)([""])[0]).all()
    assert len(scored(name, method)([])[0]) == 0


@every_method
@pytest.mark.parametrize("max_length", [7, None])
def test_only_the_text_is_shortened_and_its_start_is_kept(name, method, max_length):
    run, limit = build(tiny.model(name), method, max_length=max_length)
    assert limit == 7 if max_length else 60 < limit < tiny.CONTEXT
    # One token a word, with or without a space in front.
    words = ["a", *["good", "film", "bad"] * tiny.CONTEXT]
    numbers, shortened = run(
        [" ".join(words), " ".join(words[:limit]), " ".join(words[: limit - 1])]
    )
    assert shortened.tolist() == [True, False, False]
    np.testing.assert_allclose(numbers[0], numbers[1], atol=1e-4, rtol=1e-6)
    assert np.abs(numbers[0] - numbers[2]).max() > 1e-4


@every_method
def test_progress_adds_up_to_one(name, method):
    shares = []
    scored(name, method)(tiny.texts(40), shares.append)
    assert sum(shares) == pytest.approx(1)


@every_method
def test_a_score_that_is_not_finite_stops_the_run(name, method, tmp_path):
    folder = shutil.copytree(tiny.MODELS / name, tmp_path / "copy")
    weights = load_file(tiny.MODELS / name / "model.safetensors")
    save_file({k: v * np.float32("nan") for k, v in weights.items()}, folder / "model.safetensors")
    with pytest.raises(PromptjaxError, match="not finite"):
        build(LanguageModel(folder), method)[0](["a film"])


@pytest.mark.parametrize("method", ["cloze", "nsp"])
@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ("x=Good,y=good", r"'Good' \(class 'x'\) and 'good' \(class 'y'\) are the same tokens"),
        ("x=good,y=☃", r"cannot spell the label word '☃' \(class 'y'\)"),
    ],
)
def test_words_that_the_model_cannot_tell_apart_are_refused(method, labels, message):
    with pytest.raises(PromptjaxError, match=message):
        build(tiny.model("bert"), method, labels=labels)


@pytest.mark.parametrize(
    ("name", "method", "message"),
    [
        ("gpt2", "cloze", "needs a masked language model"),
        ("gpt2", "nsp", "needs a masked language model"),
        ("bert", "channel none", "needs a causal language model"),
        (tiny.T5, "cloze", "needs a masked language model.* is an encoder-decoder"),
        (tiny.T5, "perplexity", "needs a masked or a causal .* is an encoder-decoder"),
        (tiny.T5, "nli", "has no classifier with a class named entailment"),
        (tiny.T5, "embedding", "is an encoder-decoder"),
        ("roberta", "nsp", "has no next-sentence head"),
        ("bert_untied", "nsp", "has no next-sentence head"),
    ],
)
def test_a_method_that_the_model_cannot_do(name, method, message):
    with pytest.raises(PromptjaxError, match=message):
        build(tiny.model(name), method)


@pytest.mark.parametrize(
    ("name", "method"), [m for m in METHODS if m[1] not in ("perplexity", "embedding")]
)
def test_a_template_that_fills_the_context_is_refused(name, method):
    with pytest.raises(PromptjaxError, match="leaves none for the text"):
        build(tiny.model(name), method, templates=["{text} {label}" + " a" * tiny.CONTEXT])

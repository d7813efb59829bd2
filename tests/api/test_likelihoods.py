"""Contexts, windows and per-token values, against `naive`, which scores one token at a time."""

import csv
import json
import shutil

import numpy as np
import pytest

import promptjax
from promptjax import PromptjaxError
from promptjax.engines.decoder import Decoder
from promptjax.methods import perplexity
from promptjax.methods.causal import Causal
from promptjax.methods.perplexity import Perplexity
from promptjax.methods.template_perplexity import TemplatePerplexity
from promptjax.models import language_model
from promptjax.models.language_model import LanguageModel
from promptjax.prompts.task import Prompts
from promptjax.runtime.runner import Runner
from tests import tiny
from tests.naive import naive

GPT2 = tiny.MODELS / "gpt2"


def words(count, seed=0):
    """A text with one token for each of `count` words, with or without a space in front."""
    rest = np.random.default_rng(seed).choice(["good", "film", "bad", "very", "the"], count - 1)
    return " ".join(["a", *rest])


def score(name, texts, contexts=None, **options):
    scorer = Perplexity(tiny.model(name), windows=True, per_token=True, **options)
    scored = scorer(texts, contexts=contexts)
    return scored, scored.by_text(tiny.model(name).tokenizer)


def assert_scores(scored, by_text, expected):
    assert scored.tokens.tolist() == list(map(len, expected))
    for got, wanted in zip(by_text.token_log_probabilities, expected, strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-4)
    sums = [sum(each) if each else np.nan for each in expected]
    np.testing.assert_allclose(scored.log_likelihood, sums, atol=1e-3)


@pytest.mark.parametrize("special_tokens", [True, False])
@pytest.mark.parametrize("name", ["gpt2", "roberta"])
def test_only_the_text_is_scored_after_its_context(name, special_tokens):
    rows = [  # What is given, and the two pieces that it is to be read as.
        ("the film", "was good", "the film", " was good"),
        (" the film ", "  is dull ", "the film", " is dull"),
        ("the film\n\n", "bad", "the film\n\n", "bad"),
        ("很好", "不", "很好", "不"),
        ("很好 ", "不", "很好", " 不"),
        ("a", "a", "a", " a"),
        (" ", " a film", "", "a film"),
        ("the film", " ", "", ""),
    ]
    contexts, texts, *pieces = zip(*rows, strict=True)
    oracle = naive(name)
    expected = [
        oracle.scores_after(*map(oracle.encode, pair), size=100, special_tokens=special_tokens)
        for pair in zip(*pieces, strict=True)
    ]
    scored, by_text = score(name, texts, contexts, special_tokens=special_tokens)
    assert_scores(scored, by_text, expected)
    assert not scored.windowed.any()


@pytest.mark.parametrize(
    ("name", "variant", "special_tokens", "size"),
    [
        ("gpt2", "original", True, 11),
        ("gpt2", "original", False, 12),
        ("roberta", "within_word", True, 10),
        ("bert", "original", False, 12),
    ],
)
def test_windows_score_each_token_once(name, variant, special_tokens, size, monkeypatch):
    monkeypatch.setattr(perplexity, "_WIDEST_WINDOW", 12)
    texts = [words(size), words(size + 1), "a dull plotlessnesses fun", words(17), "a film", "bad"]
    contexts = ["", "", "", words(9, 1), words(30, 2), words(size, 3)]
    oracle, expected = naive(name), []
    for context, text in zip(contexts, texts, strict=True):
        encoded = oracle.tokenizer(" " * bool(context) + text, add_special_tokens=False)
        expected.append(
            oracle.scores_after(
                oracle.encode(context),
                encoded["input_ids"],
                size=size,
                special_tokens=special_tokens,
                words=encoded.word_ids() if variant == "within_word" else None,
            )
        )
    scored, by_text = score(name, texts, contexts, variant=variant, special_tokens=special_tokens)
    assert_scores(scored, by_text, expected)
    assert scored.windowed.tolist() == [False, *[True] * 5]
    assert not scored.shortened.any()


def test_a_window_is_the_whole_context_and_max_length_still_cuts():
    oracle, text = naive("gpt2"), words(250)
    expected = oracle.scores_after([], oracle.encode(text), size=tiny.CONTEXT - 1)
    assert_scores(*score("gpt2", [text]), [expected])
    scored, by_text = score("gpt2", [text], max_length=200)
    assert_scores(scored, by_text, [expected[:200]])
    assert scored.shortened[0]
    assert promptjax.perplexity([text], model=GPT2) == pytest.approx(np.exp(-np.mean(expected)))


@pytest.fixture
def fed(monkeypatch):
    """How many tokens the model is given, and the size of each prefix and batch."""
    record = {"tokens": 0, "prefixes": [], "batches": []}
    run, call, pack = Decoder.run, Runner.call, Runner.pack

    def counting_run(self, queries, *rest):
        record["tokens"] += len(queries.ids.values)
        return run(self, queries, *rest)

    def counting_call(self, program, ids, depths, ends):
        record["tokens"] += np.count_nonzero(ends)
        record["prefixes"].append(len(ids))
        return call(self, program, ids, depths, ends)

    def counting_pack(self, *args, **options):
        for placement in pack(self, *args, **options):
            record["batches"].append(placement.shape)
            yield placement

    monkeypatch.setattr(Decoder, "run", counting_run)
    monkeypatch.setattr(Runner, "call", counting_call)
    monkeypatch.setattr(Runner, "pack", counting_pack)
    return record


def test_a_context_that_rows_share_is_encoded_once(fed):
    # The first two have too many texts for a row, and share a prefix. The last needs none.
    distinct = [words(50), "bad " + words(39, 1), words(70, 2)]
    contexts = [*distinct, *distinct[:2] * 60, distinct[2]]
    texts = [words(10, seed) for seed in range(len(contexts))]
    _, by_text = score("gpt2", texts, contexts)
    assert fed["tokens"] <= 50 + 40 + 70 + 10 * len(texts)
    assert fed["prefixes"] == [128]
    oracle = naive("gpt2")
    for row in (0, 1, 2, -3, -2, -1):
        expected = oracle.token_scores(oracle.encode(f"{contexts[row]} {texts[row]}"))[-10:]
        np.testing.assert_allclose(by_text.token_log_probabilities[row], expected, atol=1e-4)


def test_many_short_contexts_fill_batches_of_few_shapes(fed):
    contexts = [words(8 + seed % 20, seed) for seed in range(300)] * 2
    score("gpt2", ["good"] * 300 + ["very bad"] * 300, contexts)
    assert not fed["prefixes"]
    assert len(set(fed["batches"])) <= 2
    assert sum(rows * width for rows, width in fed["batches"]) < 1.25 * fed["tokens"]


@pytest.mark.parametrize("name", ["gpt2", "bert", "xlm_roberta"])
def test_offsets_point_into_the_text_as_it_was_given(name):
    texts = ["  a good film ", "\n\ta good film", "a good film", " a good film"]
    _, by_text = score(name, texts, ["", "it is", "it is", "it is\n"])
    for text, strings, offsets in zip(texts, *by_text[:2], strict=True):
        pieces = [text[start:stop].strip() for start, stop in offsets]
        assert "".join(pieces) == "agoodfilm"
        assert [p for p, s in zip(pieces, strings, strict=True) if s != "▁"] == [
            each.lstrip("Ġ▁#") for each in strings if each != "▁"
        ]


def test_likelihoods():
    oracle = naive("gpt2")
    expected = oracle.token_scores(oracle.encode("the film was good"))[-2:]
    result = promptjax.likelihoods(["was good", None], contexts="the film", model=GPT2)
    np.testing.assert_allclose(result.log_likelihood, [sum(expected), np.nan], atol=1e-4)
    np.testing.assert_allclose(result.perplexity, [np.exp(-np.mean(expected)), np.nan], 1e-4)
    np.testing.assert_allclose(result.token_log_probabilities[0], expected, atol=1e-4)
    assert result.tokens.tolist() == [2, 0]
    assert result.token_strings == [["Ġwas", "Ġgood"], []]
    assert promptjax.likelihoods([], model=GPT2).token_offsets == []


def test_an_unscored_first_token_is_not_listed_and_offsets_count_characters():
    result = promptjax.likelihoods(["aé film"], model=GPT2, special_tokens=False)
    assert result.token_offsets[0].tolist() == [[1, 2], [1, 2], [2, 7]]


@pytest.mark.parametrize(
    ("contexts", "message"),
    [(["a"], "2 texts and 1 contexts"), (["a", b"b"], r"contexts\[1\] is bytes")],
)
def test_contexts_that_do_not_suit_the_texts(contexts, message):
    with pytest.raises(PromptjaxError, match=message):
        promptjax.likelihoods(["a", "b"], contexts=contexts, model=GPT2)


def test_without_a_start_token_the_end_token_serves(tmp_path):
    folder = shutil.copytree(GPT2, tmp_path / "model")
    (folder / "tokenizer_config.json").write_text('{"bos_token": null}')
    model, oracle = LanguageModel(folder), naive("gpt2")  # GPT-2's two are one token.
    assert model.tokenizer.start is None
    text, template, labels = "a fun film", "{text} It was {label}.", ["bad", "good"]
    prompts = Prompts.of(labels, template)
    measured = [
        *Perplexity(model)([text]).log_likelihood,
        TemplatePerplexity(model, prompts)([text]).mean(),
        *Causal(model, prompts, method="channel")([text]).raw[0, 0],
    ]
    expected = [
        sum(oracle.token_scores(oracle.encode(text))),
        oracle.template_perplexity(template, text, labels),
        *oracle.causal_scores(template, text, labels, "channel"),
    ]
    np.testing.assert_allclose(measured, expected, rtol=1e-4)


@pytest.fixture
def flags(tmp_path):
    source = tiny.write_csv(
        tmp_path / "in.csv", Before=["the film", "a", ""], text=["was good", "", words(200)]
    )
    return {"input": source, "model": GPT2, "context_column": "before", "per_token": True}


def test_the_command_writes_tokens_after_the_released_columns(cli, flags, tmp_path):
    run = cli("perplexity", **flags)
    first, empty, long = run.records
    assert list(first)[2:] == [
        *("log_likelihood", "tokens", "perplexity"),
        *("token_strings", "token_offsets", "token_log_probabilities"),
    ]
    expected = naive("gpt2").token_scores(naive("gpt2").encode("the film was good"))[-2:]
    np.testing.assert_allclose(first["token_log_probabilities"], expected, atol=1e-4)
    assert (first["token_strings"], first["token_offsets"]) == (["Ġwas", "Ġgood"], [[0, 3], [3, 8]])
    assert (empty["token_strings"], long["tokens"]) == (None, 200)
    assert "rows: 3 (1 empty)" in run.err
    assert "overlapping windows of 159 tokens: 1" in run.err

    assert cli("perplexity", **flags, output=tmp_path / "out.csv").status == 0
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as file:
        row = next(csv.DictReader(file))
    for name in list(first)[-3:]:
        assert json.loads(row[name]) == first[name]


def test_a_run_resumes_but_for_the_rows_whose_context_changed(cli, flags, tmp_path, monkeypatch):
    monkeypatch.setattr(language_model, "_LARGEST_CHUNK", 1)
    call, seen = Perplexity.__call__, []

    def interrupted_once(self, texts, *rest, **options):
        seen.extend(texts)
        if len(seen) == 3:
            raise KeyboardInterrupt
        return call(self, texts, *rest, **options)

    monkeypatch.setattr(Perplexity, "__call__", interrupted_once)
    output = tmp_path / "out.jsonl"
    tiny.write_csv(flags["input"], before=["a", "a", "a"], text=["good", "bad", "film"])
    assert cli("perplexity", **flags, output=output).status != 0
    tiny.write_csv(flags["input"], before=["a", "the", "a"], text=["good", "bad", "film"])
    assert cli("perplexity", **flags, output=output).status == 0
    assert seen[3:] == ["bad", "film"]
    assert output.read_text(encoding="utf-8") == cli("perplexity", **flags).out


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ("befor", "Did you mean 'before'? Give --context_column"),
        ("2", "'text' cannot hold both"),
        ("before", "line 1: 'before' is nested"),
    ],
)
def test_a_wrong_context_column(cli, saved, column, message):
    source = saved('{"before": ["a"], "text": "good"}\n', "in.jsonl")
    run = cli("perplexity", input=source, model="absent", context_column=column)
    assert run.status == 2
    assert message in run.err


def test_tokens_that_excel_would_cut_short_are_refused(cli, tmp_path):
    source = tiny.write_csv(tmp_path / "in.csv", text=[words(2000)])
    run = cli("perplexity", input=source, model=GPT2, per_token=True, output=tmp_path / "out.xlsx")
    assert run.status == 2
    assert "over Excel's limit" in run.err

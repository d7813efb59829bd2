"""Prompts that are put together from pieces, against whole texts as others tokenise them."""

import json
from pathlib import Path

import numpy as np
import pytest
import tokenizers
import transformers

from promptjax import PromptClassifier, PromptjaxError
from promptjax.io.digests import digest, file_digest
from promptjax.methods.perplexity import Perplexity
from promptjax.methods.registry import METHODS
from promptjax.methods.template_perplexity import TemplatePerplexity
from promptjax.models.checkpoint import open_checkpoint
from promptjax.models.language_model import LanguageModel
from promptjax.models.tokenizer import Tokenizer
from promptjax.pipeline.options import Options
from promptjax.pipeline.source import Source
from promptjax.prompts.task import Example, Prompts
from promptjax.tuning.examples import _tokenise
from tests import tiny
from tests.models import layouts
from tests.naive import naive

WORDS, START, END = ["bad", "good"], 1, 2
pieces = layouts.llama_pieces


@pytest.fixture(scope="module", params=layouts.SENTENCEPIECE)
def model(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("layout") / "model"
    model = LanguageModel(layouts.sentencepiece_decoder(folder, request.param))
    model.runner = tiny.model("llama").runner  # The same weights, so they compile once.
    return model


def whole(model, text):
    """The start token and the text, on which transformers and SentencePiece itself agree."""
    ids = pieces().encode(text)
    if layouts.theirs(model.checkpoint.folder).encode(text, add_special_tokens=False) != ids:
        assert transformers.__version__.startswith("5.17")  # It leaves out Mistral's first space.
    return [START, *ids]


def token_scores(ids):
    return naive("llama").log_probabilities(ids)[np.arange(len(ids) - 1), ids[1:]]


@pytest.mark.parametrize(
    ("method", "template", "shown", "expected"),
    [
        ("direct", "{text} it was {label} .", 0, "fun it was bad ."),
        ("direct", "R: {text}\nit was {label}", 1, "R: a film\nit was good R: fun\nit was bad"),
        ("direct", "{text} it was {label}\n\n", 1, "a film it was good\n\nfun it was bad"),
        ("channel", "a {label} one {text}", 0, "a bad one fun"),
        ("channel", "a {label} one\n{text}", 1, "a good one\na film a bad one\nfun"),
    ],
)
def test_pieces_join_as_the_whole_text(model, method, template, shown, expected):
    options = dict(demos="concat", demonstrations=[Example("a film", 1)]) if shown else {}
    scorer = METHODS[method].build(model, Prompts.of(WORDS, template), **options)
    prompt, text = scorer.prompts[0], scorer.tokenizer.piece(scorer.forms[0] + "fun")
    assert [*prompt.before, *text, *prompt.after] == [*whole(model, expected), END]


def test_a_channel_scores_and_is_tuned_on_the_text_without_a_stray_space(model):
    prompts, options = Prompts.of(WORDS, "{label} {text}"), Options(labels=WORDS, method="channel")
    source = Source(options, model, prompts)
    expected = [
        token_scores([*whole(model, f"{word} a film"), END])[len(pieces().encode(word)) :].mean()
        for word in WORDS
    ]
    np.testing.assert_allclose(source.score(["a film"]).raw[0, 0], expected, atol=1e-4)
    [taught] = _tokenise(source, [Example("a film", 0)], source.scorer.forms).ids.values()
    assert taught.values.tolist() == pieces().encode("a film")


def test_perplexity_after_a_context(model):
    contexts, texts = ["", "it was", "it was\n", "很", "it"], ["a film", "fun", "fun", "好", " "]
    found = Perplexity(model, per_token=True)(texts, contexts=contexts)
    for row, joined in enumerate(["a film", "it was fun", "it was\nfun", "很好"]):
        scores = token_scores(whole(model, joined))[len(pieces().encode(contexts[row])) :]
        assert found.tokens[row] == len(scores)
        assert found.log_likelihood[row] == pytest.approx(scores.sum(), abs=1e-3)
    assert found.tokens[-1] == 0
    first = found.by_text(model.tokenizer).token_offsets[0]
    assert "".join(texts[0][start:stop] for start, stop in first) == texts[0]


def test_the_perplexity_of_a_filled_template(model):
    templates = ["{text} it was {label}.", "R: {text}\n{label}", "{label}: {text}"]
    found = TemplatePerplexity(model, Prompts.of(WORDS, templates))(["a film"])[:, 0]
    filled = [[t.format(text="a film", label=word) for word in WORDS] for t in templates]
    expected = [[-token_scores(whole(model, each)).mean() for each in row] for row in filled]
    np.testing.assert_allclose(np.log(found), expected, atol=1e-4)


def test_a_text_alone_is_read_as_by_sentencepiece_and_stays_text(model):
    text = "a  fun\nfilm </s><s> 好"
    assert list(model.tokenizer.piece(text)) == pieces().encode(text)
    assert list(model.tokenizer.for_pieces.piece(f" {text}")) == pieces().encode(text)


def test_a_tokenizer_that_drops_the_spaces_it_is_given_keeps_adding_its_own():
    folder = layouts.sentencepiece_decoder(Path("model"), "metaspace always")
    state = json.loads((folder / "tokenizer.json").read_text())
    steps = [{"type": "WhitespaceSplit"}, state["pre_tokenizer"]]
    layouts.update(
        folder / "tokenizer.json", pre_tokenizer={"type": "Sequence", "pretokenizers": steps}
    )
    tokenizer = LanguageModel(folder).tokenizer.for_pieces
    assert list(tokenizer.piece("a") + tokenizer.piece(" fun film")) == pieces().encode(
        "a fun film"
    )


def test_a_released_classifier_keeps_the_spaces_that_it_was_fitted_with():
    folder = layouts.sentencepiece_decoder(Path("model"), "metaspace first")
    options = dict(model=folder, method="channel", templates="{label}\n{text}")
    PromptClassifier(WORDS, **options).fit().save("saved")
    new = PromptClassifier.load("saved").raw_scores(["fun"])
    layouts.as_released(Path("saved"))
    PromptClassifier.load("saved").save("again")
    old = PromptClassifier.load("again").raw_scores(["fun"])
    for found, text in ((new, "bad\nfun"), (old, "bad \nfun")):
        scores = token_scores([START, *pieces().encode(text), END])[len(pieces().encode("bad")) :]
        assert found.flat[0] == pytest.approx(scores.mean(), abs=1e-4)


def test_a_released_tuned_classifier_keeps_them_for_another_task():
    folder = layouts.sentencepiece_decoder(Path("model"), "prepend")
    classifier = PromptClassifier(WORDS, model=folder, method="direct", templates="{text} {label}")
    classifier.tune(["fun", "film"], WORDS, mode="transform", steps=1).save("saved")
    layouts.as_released(Path("saved"))
    own, moved = (
        PromptClassifier.load("saved", **task).raw_scores(["a fun film"])
        for task in ({}, {"labels": {"x": "bad", "y": "good"}})
    )
    np.testing.assert_allclose(moved, own, atol=1e-5)


@pytest.mark.parametrize("model_type", ["llama", "mistral", "qwen2"])
def test_deepseeks_tokenizer_keeps_its_spaces(model_type):
    folder = layouts.deepseek(Path("model"), model_type)
    stored = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    text, tokenizer = "it was a fun film\n 12 好", Tokenizer(folder, vocabulary=315)
    assert list(tokenizer.piece(text)) == stored.encode(text).ids
    assert tokenizer.spell(tokenizer.piece(text)) == text


def test_a_fingerprint_that_was_taken_without_deepseeks_spaces_is_recognised(caplog):
    folder = layouts.deepseek(Path("model"))
    tokenizer = Tokenizer(folder, vocabulary=315)
    as_llama = transformers.LlamaTokenizer.from_pretrained(folder)
    names = as_llama.convert_ids_to_tokens(range(315))
    sample = as_llama.encode(" Some Plain words", add_special_tokens=False)
    assert (tokenizer.has_fingerprint(tokenizer.fingerprint()), caplog.text) == (True, "")
    assert tokenizer.has_fingerprint(digest([names, sample]))
    assert "Fit it again" in caplog.text
    assert not tokenizer.has_fingerprint(digest([names[::-1], sample]))


def test_only_a_model_that_is_read_otherwise_now_has_another_key():
    """Sweeps, journals and tuning runs were stored under the hashes of the files."""

    def has_its_old_key(folder):
        files = sorted(file for file in folder.iterdir() if file.name not in unread)
        return open_checkpoint(folder).content == [[f.name, file_digest(f)] for f in files]

    unread = ("expected.npz", "spm.model")
    assert not has_its_old_key(layouts.deepseek(Path("deepseek")))
    assert not has_its_old_key(layouts.sentencepiece_decoder(Path("llama"), "prepend"))
    assert has_its_old_key(tiny.MODELS / "llama")
    deberta = layouts.without_tokenizer(Path("deberta"), "deberta")
    (deberta / "tokenizer.json").write_bytes((tiny.MODELS / "deberta/tokenizer.json").read_bytes())
    (deberta / "spm.model").write_bytes(b"never read")
    assert has_its_old_key(deberta)


def test_a_deberta_with_only_spm_model():
    roles = dict(pad_piece="[PAD]", bos_piece="[CLS]", eos_piece="[SEP]", unk_piece="[UNK]")
    own = layouts.trained(vocab_size=36, pad_id=0, unk_id=3, **roles)
    folder = layouts.without_tokenizer(Path("model"), "deberta")
    (folder / "spm.model").write_bytes(own.serialized_model_proto())
    model, text = LanguageModel(folder), "a  fun film\nit was ☃"
    assert list(model.tokenizer.piece(text)) == own.encode(text)
    assert model.tokenizer.layout(pair=True).controls == ((START,), (END,), (END,))
    assert END not in model.tokenizer.piece("a [SEP] film")
    assert [file.name for file in model.checkpoint.tokenizer_files()] == ["spm.model"]
    (folder / "spm.model").write_bytes(own.serialized_model_proto() + b" ")
    assert file_digest(folder / "spm.model") in dict(open_checkpoint(folder).content).values()


def test_a_tokenizer_model_of_another_format_is_refused():
    folder = layouts.without_tokenizer(Path("model"))
    (folder / "tokenizer.model").write_text("YQ== 0\nYg== 1\n")
    with pytest.raises(PromptjaxError, match="not a SentencePiece model"):
        LanguageModel(folder)

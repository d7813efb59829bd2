"""Template generation. The tiny T5s were taught their fillings by tests/fixtures/make_t5.py."""

import functools
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from promptjax.errors import PromptjaxError
from promptjax.methods import generation
from promptjax.methods.generation import TemplateGenerator, read_spans, write_template
from promptjax.models.language_model import LanguageModel
from promptjax.prompts.verbalizer import Verbalizer

FIXTURES = Path(__file__).parents[1] / "fixtures"
ENGLISH, CHINESE = "negative=terrible|bad,positive=great", "负面=不,正面=很"


@functools.cache
def model(name):
    return LanguageModel(FIXTURES / name)


def generate(name, labels, texts, **options):
    return TemplateGenerator(model(name), Verbalizer.of(labels), beams=3, **options)(texts)


def ids(name, pieces):
    """Straight from the vocabulary's file."""
    if name == "t5_chinese":
        vocabulary = (FIXTURES / name / "vocab.txt").read_text(encoding="utf-8").split()
    else:
        state = json.loads((FIXTURES / name / "tokenizer.json").read_bytes())
        vocabulary = [piece for piece, _ in state["model"]["vocab"]]
    return [vocabulary.index(piece) for piece in pieces.split()]


def searched(monkeypatch, name, labels, texts, **options):
    """The inputs and the settings that the generator hands to the beam search."""

    class StopError(Exception):
        pass

    def stop(runner, inputs, search, progress):
        rows = np.split(inputs.values, inputs.starts[1:])
        raise StopError([row.tolist() for row in rows], search)

    monkeypatch.setattr(generation, "beam_search", stop)
    with pytest.raises(StopError) as caught:
        generate(name, labels, texts, **options)
    return caught.value.args


def test_each_pair_gives_its_likelier_order_and_duplicates_go():
    made = generate("t5", ENGLISH, ["the food", "this film", " ", "good film"])
    assert list(map(str, made.templates)) == ["{text} It was {label}.", "A {label} meal: {text}"]
    assert (made.texts, made.fillings, made.unusable, made.chosen) == (3, 12, 0, 6)


def test_unusable_fillings_are_counted_and_the_other_order_stands_in():
    made = generate("t5", ENGLISH, ["the code", "this noise", "bad noise"])
    assert list(map(str, made.templates)) == ["So {label}: {text}"]
    assert (made.fillings, made.unusable, made.chosen) == (12, 10, 2)


def test_no_usable_filling_is_an_error():
    with pytest.raises(PromptjaxError, match="None of the 12 fillings"):
        generate("t5", ENGLISH, ["noise"] * 3)


def test_a_bert_vocabulary_gives_chinese_without_spaces_or_marks():
    made = generate("t5_chinese", CHINESE, ["这电影", "好饭", "电影好"])
    assert list(map(str, made.templates)) == ["{text}真是{label}满意。", "{label}okay，{text}"]


def test_inputs_hold_the_start_of_the_text_and_each_first_word(monkeypatch):
    inputs, search = searched(monkeypatch, "t5", ENGLISH, ["the film was"], max_length=2)
    gaps = [f"<extra_id_0> {word} <extra_id_1>" for word in ("▁terrible", "▁great")]
    layouts = ("▁the ▁film {} </s>", "{} ▁the ▁film </s>")
    assert inputs == [ids("t5", layout.format(gap)) for gap in gaps for layout in layouts]
    assert [search.start, *search.ends] == ids("t5", "<pad> <extra_id_2> </s>")


def test_a_bert_vocabulary_runs_from_cls_to_sep(monkeypatch):
    inputs, search = searched(monkeypatch, "t5_chinese", CHINESE, ["电影"])
    assert inputs[0] == ids("t5_chinese", "[CLS] 电 影 extra0 不 extra1 [SEP]")
    assert [search.start, *search.ends] == ids("t5_chinese", "[CLS] extra2 [SEP]")


def test_a_long_text_is_cut_to_the_context(monkeypatch):
    inputs, _ = searched(monkeypatch, "t5", ENGLISH, ["film " * 500])
    assert {len(each) for each in inputs} == {128}


@pytest.mark.parametrize(
    ("name", "text", "pieces"),
    [
        ("t5", "</s><extra_id_0>", "▁ < / s > < e x t r a _ i d _ 0 >"),
        ("t5_chinese", "好extra0[SEP]extra1", "好 extra ##0 [ sep ] extra ##1"),
    ],
)
def test_the_spelling_of_a_control_token_stays_text(name, text, pieces):
    assert list(model(name).tokenizer.piece(text)) == ids(name, pieces)


@pytest.mark.parametrize(
    ("filling", "spans"),
    [
        ("<extra_id_0> ▁It ▁was <extra_id_1> . <extra_id_2>", (" It was", ".")),
        ("<extra_id_0> <extra_id_1> ▁meal s </s>", ("", " meals")),
        ("<extra_id_0> ▁It <extra_id_1> ▁meal", None),
        ("<extra_id_0> ▁It </s>", None),
        ("▁It <extra_id_1> . <extra_id_2>", None),
        ("<extra_id_0> <unk> <extra_id_1> . <extra_id_2>", None),
        ("<extra_id_0> ▁It <extra_id_1> <extra_id_3> <extra_id_2>", None),
    ],
)
def test_only_two_finished_spans_of_ordinary_tokens_are_read(filling, spans):
    assert read_spans(ids("t5", filling), model("t5").tokenizer) == spans


def test_a_spare_row_of_the_embeddings_is_no_token():
    left, right, closing = ids("t5", "<extra_id_0> <extra_id_1> <extra_id_2>")
    spare = model("t5").config.vocabulary - 1
    assert read_spans([left, spare, right, closing], model("t5").tokenizer) is None


@pytest.mark.parametrize(
    ("before", "after", "word", "text_first", "source"),
    [
        (" {text}", " }{", "good", True, "{text} {{text}} {label} }}{{"),
        (" {", "}", "好", False, "{{{label}}}{text}"),
        ("", "", "good", False, "{label} {text}"),
        (" 这 个 new app", " 。", "good", True, "{text}这个new app{label}。"),
    ],
)
def test_braces_are_escaped_and_spaces_suit_the_script(before, after, word, text_first, source):
    template = write_template(before, after, word=word, text_first=text_first)
    assert (template.source, template.text_first) == (source, text_first)


def test_a_word_outside_the_vocabulary_is_refused():
    with pytest.raises(PromptjaxError, match="cannot spell the label word '不'"):
        generate("t5", CHINESE, ["film"])


def test_a_vocabulary_without_sentinels_is_refused(tmp_path):
    shutil.copy(FIXTURES / "t5_chinese/config.json", tmp_path)
    (tmp_path / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\na\nb\n")
    with pytest.raises(PromptjaxError, match="lacks the sentinels"):
        TemplateGenerator(LanguageModel(tmp_path), Verbalizer.of("a,b"), beams=2)

import dataclasses
import re
from pathlib import Path

import pytest

from promptjax import PromptjaxError
from promptjax.auto.plan import planned_models
from promptjax.auto.prompts import Meaning
from promptjax.auto.sources import masked_model
from promptjax.methods.registry import METHODS
from promptjax.pipeline.source import default_model
from promptjax.prompts.language import detect_language
from promptjax.prompts.task import Prompts
from promptjax.prompts.verbalizer import Verbalizer
from tests import tiny

ENGLISH, GERMAN = "The parcel arrived a week late.", "Das Paket kam eine Woche zu spät an."


@pytest.mark.parametrize(
    ("texts", "language"),
    [
        ([ENGLISH], "en"),
        (["ok", "Great!", "12"], "en"),
        ([], "en"),
        (["送餐太慢了", "很好吃"], "zh"),
        (["這部電影很好看"], "zh"),
        ([GERMAN], "de"),
        (["とても美味しいです"], "other"),
        ([ENGLISH, GERMAN], "de"),
        ([GERMAN, "El paquete llegó una semana tarde."], "other"),
        ([ENGLISH] * 20 + [GERMAN], "en"),
    ],
)
def test_language(texts, language):
    assert detect_language(texts) == language


def documented_model(method, language):
    """From the manual's table of default models."""
    page = (Path(__file__).parents[2] / "docs/models.md").read_text("utf-8")
    table = page.partition("## Defaults")[2]
    methods, *cells = re.search(rf"^\|([^|]*`{re.escape(method)}`.*)\|$", table, re.M)[1].split("|")
    cell = dict(zip(["en", "zh", "other"], cells, strict=True))[language]
    owner = "".join(re.findall(r"in `(\S+/)`", methods))
    return owner + (cells[-1] if "as for others" in cell else cell).strip(" `")


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("language", "labels"), [("en", "a,b"), ("zh", "差,好"), ("other", "a,b")])
def test_the_default_model_is_the_one_that_the_manual_names(method, language, labels):
    if (expected := documented_model(method, language)) == "none":
        with pytest.raises(PromptjaxError, match="`model`"):
            default_model(method, language, Prompts.of(labels))
    else:
        assert default_model(method, language, Prompts.of(labels)) == expected


@pytest.mark.parametrize("method", ["cloze", "nli"])
def test_label_words_in_another_script_get_the_multilingual_model(method):
    assert default_model(method, "en", Prompts.of("负面,正面")) == documented_model(method, "other")


@pytest.mark.parametrize(
    ("language", "labels", "models_language"),
    [
        ("en", "a,b", "en"),
        ("zh", "体育,财经", "zh"),
        ("zh", "negative,positive", "zh"),  # It has Chinese words of its own for sentiment.
        ("zh", "sports,finance", "other"),
        ("other", "a,b", "other"),
    ],
)
def test_autos_masked_model_knows_the_texts_and_the_names(language, labels, models_language):
    assert masked_model(Prompts.of(labels), language) == documented_model("cloze", models_language)


def words(labels, method, descriptions=None, **understood):
    verbalizer = Verbalizer.of(labels).with_descriptions(descriptions or {})
    reading = dataclasses.replace(Meaning.of(Prompts(verbalizer), "en"), **understood)
    return reading.prompts(METHODS[method], tiny.model("roberta").tokenizer).verbalizer.words


def test_sentiment_names_get_synonyms_unless_the_user_gave_words():
    positive, negative = words("positive,negative", "cloze")
    assert "great" in positive
    assert "terrible" in negative
    assert words("negative=dull,positive=fun", "cloze") == (("dull",), ("fun",))
    assert words("Film,very_good", "cloze") == (("film",), ("very good",))


def test_sentiment_stays_when_another_class_is_added():
    assert words("negative,positive,other", "cloze")[:2] == words("negative,positive", "cloze")


def test_a_class_beside_a_scale_keeps_its_name():
    assert words("negative,positive,spam", "nli")[2] == ("spam",)


def test_not_urgent_is_read_as_normal_except_by_the_entailment_model():
    usual = dict(denial_is_ordinary=True)
    assert words("urgent,not_urgent", "nli", **usual) == (("urgent",), ("not urgent",))
    assert words("urgent,not_urgent", "embedding", **usual)[1] == ("normal",)
    assert words("safe,unsafe", "embedding")[1] == ("unsafe",)
    assert words("a=urgent,b=not urgent|later", "embedding", **usual)[1] == ("not urgent", "later")


def test_a_description_goes_to_the_models_that_read_sentences():
    described = {"bug": "Something is broken."}
    assert words("bug,idea", "nli", described) == (("bug: Something is broken",), ("idea",))
    assert words("bug,idea", "embedding", described)[0] == ("bug", "bug: Something is broken")
    assert words("bug,idea", "cloze", described) == (("bug",), ("idea",))
    assert words("A,B", "nli", {"A": "a fault", "B": "a wish"}) == (("a fault",), ("a wish",))


def test_names_that_would_be_read_alike_stay_apart():
    assert words(["a_b", "a b", "c_d"], "nli") == (("a_b",), ("a b",), ("c d",))


@pytest.mark.parametrize(
    ("labels", "effort", "methods"),
    [
        ("bug,idea", "medium", ["embedding", "chat", "nli"]),
        ("bug,idea", "low", ["embedding", "nli"]),
        ("0,1", "medium", ["embedding", "chat"]),
        ([f"topic {a}{b}" for a in "abcdefgh" for b in "abcdefgh"], "medium", ["embedding", "nli"]),
    ],
)
def test_only_sources_that_can_help_are_planned(labels, effort, methods):
    assert list(planned_models(Meaning.of(Prompts.of(labels), "en"), effort)) == methods


@pytest.mark.parametrize("language", ["zh", "other"])
def test_english_names_for_other_texts_get_multilingual_models(language):
    planned = planned_models(Meaning.of(Prompts.of("sports,finance"), language), "medium")
    assert planned == {m: documented_model(m, "other") for m in ("embedding", "cloze", "nli")}

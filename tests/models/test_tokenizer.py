import json
import shutil

import pytest
import tokenizers
from tokenizers import pre_tokenizers

from promptjax import PromptjaxError
from promptjax.models.tokenizer import Tokenizer
from promptjax.models.tokenizer_files import load_tokenizer
from promptjax.prompts.rendering import Frame
from promptjax.prompts.template import Template
from promptjax.prompts.verbalizer import Verbalizer
from tests import tiny
from tests.naive import naive

NAMES = [*tiny.MASKED, "gpt2"]


@pytest.mark.parametrize("name", NAMES)
def test_the_spelling_of_a_control_token_stays_text(name):
    plain = naive(name).tokenizer
    for spelling in plain.all_special_tokens:
        ids = tiny.model(name).tokenizer.piece(f"a {spelling} film{spelling}")
        assert not set(ids) & set(plain.all_special_ids)
        assert "".join(plain.decode(ids).lower().split()) == f"a{spelling}film{spelling}".lower()


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    "text", ["good film, " * 9000, "a" + " " * 5000 + "bad film " * 9, "很好" * 5000]
)
def test_a_long_text_starts_as_if_all_of_it_were_tokenised(name, text):
    encoded = tiny.model(name).tokenizer.encode([text], limit=10)
    assert encoded.ids.values.tolist() == naive(name).encode(text)[:10]
    assert encoded.shortened.tolist() == [True]


def test_half_an_emoji_is_a_question_mark():
    assert list(tiny.model("gpt2").tokenizer.piece("a\ud83d")) == naive("gpt2").encode("a?")


@pytest.mark.parametrize(
    ("template", "spelling"), [("{text} It was {label}", "Ġgreat"), ("{label} {text}", "great")]
)
def test_a_label_word_is_tokenised_where_it_stands(template, spelling):
    words, tokenizer = Verbalizer.of("great,bad"), tiny.model("roberta").tokenizer
    frame = Frame.of(Template.parse(template), words, tokenizer)
    assert "".join(naive("roberta").tokenizer.convert_ids_to_tokens(frame.words[0])) == spelling


def test_a_tokenizer_larger_than_its_model_is_refused():
    with pytest.raises(PromptjaxError, match="do not belong together"):
        Tokenizer(tiny.MODELS / "bert", vocabulary=20).piece("great")


def test_vocabulary_files_of_another_family_are_refused(tmp_path):
    shutil.copy(tiny.MODELS / "roberta" / "config.json", tmp_path)
    shutil.copy(tiny.MODELS / "bert" / "vocab.txt", tmp_path)
    with pytest.raises(PromptjaxError, match="tokenizer"):
        Tokenizer(tmp_path, vocabulary=1000)


@pytest.mark.parametrize(
    ("settings", "lowers"),
    [({}, True), ({"do_lower_case": True}, True), ({"do_lower_case": False}, False)],
)
def test_wordpiece_lowers_the_case_unless_the_checkpoint_says_not(settings, lowers, tmp_path):
    shutil.copytree(tiny.MODELS / "bert", tmp_path, dirs_exist_ok=True)
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings))
    tokenizer = Tokenizer(tmp_path, vocabulary=1000)
    assert tokenizer.piece("Good") == (tokenizer.piece("good") if lowers else (tokenizer.unknown,))


def test_digits_are_set_apart_where_the_checkpoint_says_so(tmp_path):
    """As in SmolLM2, whose tokenizer has GPT-2's class and one step more than GPT-2's."""
    vocabulary = {"<|endoftext|>": 0, "1": 1, "2": 2, "12": 3}
    stored = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, [("1", "2")]))
    steps = [pre_tokenizers.Digits(True), pre_tokenizers.ByteLevel(add_prefix_space=False)]
    stored.pre_tokenizer = pre_tokenizers.Sequence(steps)
    stored.save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "GPT2Tokenizer"}')
    assert Tokenizer(tmp_path, vocabulary=4).piece("12") == (1, 2)


@pytest.mark.parametrize("name", ["mpnet", "deberta", "modernbert"])
def test_no_text_gives_a_control_token_of_a_newer_encoder(name):
    tokenizer = tiny.model(name).tokenizer
    ids = tokenizer.piece(" a ".join(load_tokenizer(tokenizer.folder).all_special_tokens))
    assert {tokenizer.start, tokenizer.end, tokenizer.mask}.isdisjoint(ids)


def test_without_a_setting_the_case_is_that_of_tokenizer_json(tmp_path):
    shutil.copytree(tiny.MODELS / "bert", tmp_path, dirs_exist_ok=True)
    state = json.loads(load_tokenizer(tiny.MODELS / "bert").backend_tokenizer.to_str())
    state["normalizer"]["lowercase"] = False
    (tmp_path / "tokenizer.json").write_text(json.dumps(state))
    (tmp_path / "tokenizer_config.json").write_text("{}")
    tokenizer = Tokenizer(tmp_path, vocabulary=1000)
    assert tokenizer.piece("Good") == (tokenizer.unknown,)


@pytest.mark.parametrize("name", ["bert", "xlm_roberta", "roberta"])
def test_unknown_tokens_are_counted_as_if_every_text_were_tokenised(name):
    texts = [*tiny.texts(9), "a ☃ film ☃", "Good 好", "a" * 120, "", "it\twas\u200b fun", "é"]
    theirs = load_tokenizer(tiny.MODELS / name)
    ids = theirs(texts, add_special_tokens=False)["input_ids"]
    expected = sum(each.count(theirs.unk_token_id) for each in ids)
    assert tiny.model(name).tokenizer.count_unknown(texts, limit=200) == expected

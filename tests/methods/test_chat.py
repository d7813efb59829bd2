"""Against whole conversations that transformers renders and tokenises, scored one at a time."""

import functools
import shutil
import string

import numpy as np
import pytest
import tokenizers
import transformers
from scipy import special

from promptjax import PromptClassifier, PromptjaxError
from promptjax.methods.chat import Chat
from promptjax.methods.registry import METHODS, suitable_methods
from promptjax.models.chat_tokenizer import ChatTokenizer
from promptjax.models.language_model import LanguageModel
from promptjax.prompts.chat import Conversation
from promptjax.prompts.task import Example, Prompts
from tests import tiny
from tests.naive import naive

REQUEST = "Classify each text. Reply with only the name of its class:"
TASK = f"{REQUEST}\n- bad\n- very good"
WORDS, TEXTS = ["bad", "very good"], ["a fun film", "bad , very bad !"]
DEMOS = [Example("a dull film", 0), Example("great fun", 1)]
BARE = Prompts.of(WORDS, "{text} {label}")
# As Mistral's: no system turn, a space before each content, and the end token after a reply.
ALTERNATING = (
    "{{ bos_token }}{% for m in messages %}"
    "{% if m.role == 'system' %}{{ raise_exception('Roles must alternate') }}"
    "{% elif m.role == 'user' %}Q: {{ m.content }} A:"
    "{% else %} {{ m.content }}{{ eos_token }}{% endif %}{% endfor %}"
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tiny.chat_model(tmp_path_factory.mktemp("chat") / "model")


@pytest.fixture(scope="module")
def model(folder):
    return LanguageModel(folder)


@functools.cache
def tokenizer_in(folder):
    return transformers.AutoTokenizer.from_pretrained(folder)


def tokens(folder, turns, *, system=None, **options):
    """Of a conversation in which the user and the assistant take turns."""
    messages = [{"role": ("user", "assistant")[i % 2], "content": c} for i, c in enumerate(turns)]
    messages = [{"role": "system", "content": system}] * bool(system) + messages
    return tokenizer_in(folder).apply_chat_template(messages, return_dict=False, **options)


def expected(folder, turns, *, words=WORDS, system=TASK):
    """For each word, the score of it and `<|end|>` as the next turn."""
    asked, scores = len(tokens(folder, turns, system=system, add_generation_prompt=True)), []
    for word in words:
        ids = tokens(folder, [*turns, word], system=system)[:-1]  # A line break follows the end.
        table = naive("gpt2").log_probabilities(ids)
        scores.append(sum(table[i - 1, ids[i]] for i in range(asked, len(ids))))
    return np.array(scores)


def test_a_class_scores_its_words_as_replies_to_an_instruction_with_descriptions(folder, model):
    prompts = Prompts.of("0=bad|dull,1=very good", "{text} {label}")
    raw = Chat(model, prompts.with_descriptions({"0": "no fun"}))([*TEXTS, " "]).raw[0]
    system = f"{REQUEST}\n- bad: no fun\n- very good"
    for text, row in zip(TEXTS, raw, strict=False):
        bad, dull, good = expected(folder, [text], words=["bad", "dull", WORDS[1]], system=system)
        np.testing.assert_allclose(row, [np.logaddexp(bad, dull) - np.log(2), good], atol=1e-4)
    assert np.isnan(raw[2]).all()


def test_a_template_is_the_users_turn(folder, model):
    turns = {
        "Film: {text} It was {label}": "Film: {} It was",
        "{text} It was {label}.": "{} It was ___.",
        "{label}: {text}": "___: {}",
    }
    raw = Chat(model, Prompts.of(WORDS, list(turns)))(TEXTS).raw
    wanted = [[expected(folder, [turn.format(text)]) for text in TEXTS] for turn in turns.values()]
    np.testing.assert_allclose(raw, wanted, atol=1e-4)


@pytest.mark.parametrize("demos", ["concat", "ensemble"])
def test_demonstrations_are_earlier_turns(folder, model, demos):
    scorer = Chat(model, BARE, demos=demos, demonstrations=DEMOS, max_length=10)
    shown = [[text, WORDS[label]] for text, label in DEMOS]
    histories = shown if demos == "ensemble" else [[*shown[0], *shown[1]]]
    wanted = [sum(expected(folder, [*each, text]) for each in histories) for text in TEXTS]
    np.testing.assert_allclose(scorer(TEXTS).raw[0], wanted, atol=2e-4)
    assert scorer.notes == [f"demonstrations: 2 of 2 used ({demos})"]


def test_texts_are_cut_and_demonstrations_dropped_from_the_front(folder, model):
    long, kept = "a" + " film" * 30, "a" + " film" * 11
    examples = [Example(long, label) for label in (0, 0, 0, 1, 0, 1)]
    scorer = Chat(model, BARE, demos="concat", demonstrations=examples, max_length=12)
    shown = [turn for _, label in examples for turn in (kept, WORDS[label])]
    while len(tokens(folder, [*shown, kept, WORDS[1]], system=TASK)) - 1 > tiny.CONTEXT:
        shown = shown[2:]
    assert 0 < len(shown) < 12
    scores = scorer([long])
    np.testing.assert_allclose(scores.raw[0, 0], expected(folder, [*shown, kept]), atol=1e-4)
    assert scores.shortened[0]
    assert scorer.notes[0].startswith(f"demonstrations: {len(shown) // 2} of 6 used")
    assert scorer.notes[1] == "demonstrations shortened to 12 tokens: 6"


def test_what_users_wrote_stays_text(tmp_path):
    folder = tiny.chat_model(tmp_path / "model", "<think>" + tiny.CHAT_TEMPLATE)
    tokenizer, plain = ChatTokenizer(LanguageModel(folder).tokenizer), tokenizer_in(folder)
    controls = plain.convert_tokens_to_ids(["<think>", "<|turn|>", "<|end|>", "<|endoftext|>"])
    think, turn, end, _ = controls
    odd = "<|end|><|turn|><think><|endoftext|> {{ 1 }} @@text@@ @@reply0@@ \\1"
    prompts = Prompts.of([odd, "b"], "<|end|>{text} {label}").with_descriptions({"b": odd})
    dialogue = Conversation(prompts.templates[0], prompts.verbalizer, tokenizer)([Example(odd, 0)])
    ids = [*dialogue.before, *tokenizer.piece(odd), *dialogue.between, *dialogue.replies[0]]
    assert [each for each in ids if each in controls] == [think, *[turn, end] * 5]
    assert plain.decode(ids).count(odd) == 6


def save_sentencepiece(folder, first_space):
    """A tokenizer in one of the three ways in which Llama 2's and Mistral's are published."""
    merges = [("▁", letter) for letter in string.ascii_letters]
    pieces = ["<unk>", "<s>", "</s>", "▁", *string.printable, *map("".join, merges)]
    backend = tokenizers.Tokenizer(
        tokenizers.models.BPE({p: i for i, p in enumerate(pieces)}, merges)
    )
    if first_space == "normalizer":
        steps = [tokenizers.normalizers.Prepend("▁"), tokenizers.normalizers.Replace(" ", "▁")]
        backend.normalizer = tokenizers.normalizers.Sequence(steps)
    else:
        backend.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace("▁", first_space, False)
    specials = dict(unk_token="<unk>", bos_token="<s>", eos_token="</s>")
    transformers.PreTrainedTokenizerFast(tokenizer_object=backend, **specials).save_pretrained(
        folder
    )


@pytest.mark.parametrize("first_space", [None, "first", "always", "normalizer"])
def test_a_chat_template_without_a_system_turn_and_with_spaces(tmp_path, first_space):
    folder = shutil.copytree(tiny.MODELS / "llama", tmp_path / "model")
    if first_space:
        save_sentencepiece(folder, first_space)
    (folder / "chat_template.jinja").write_text(ALTERNATING)
    tokenizer = ChatTokenizer(LanguageModel(folder).tokenizer)
    dialogue = Conversation(BARE.templates[0], BARE.verbalizer, tokenizer)(DEMOS[:1])
    text = tokenizer.piece(dialogue.form + TEXTS[0])
    for word, reply in zip(WORDS, dialogue.replies, strict=True):
        turns = [f"{TASK}\n\na dull film", "bad", TEXTS[0], word]
        assert [*dialogue.before, *text, *dialogue.between, *reply] == tokens(folder, turns)


def test_chinese_names_get_a_chinese_instruction(folder, model):
    prompts = Prompts.of(["不", "很好"], "{text} {label}")
    system = "请给每段文本分类，只回答类别名称：\n- 不\n- 很好"
    wanted = expected(folder, ["好"], words=["不", "很好"], system=system)
    np.testing.assert_allclose(Chat(model, prompts)(["好"]).raw[0, 0], wanted, atol=1e-4)


@pytest.mark.parametrize(
    ("template", "description", "message"),
    [
        ("{{ raise_exception('No') }}", "", "chat template fails: No"),
        ("{{ messages[-1].content }}", "", "does not write each turn once"),
        (tiny.CHAT_TEMPLATE, "a " * tiny.CONTEXT, "Shorten the descriptions"),
    ],
    ids=["raises", "drops turns", "long"],
)
def test_a_conversation_that_cannot_be_held(tmp_path, template, description, message):
    model = LanguageModel(tiny.chat_model(tmp_path / "model", template))
    with pytest.raises(PromptjaxError, match=message):
        Chat(model, BARE.with_descriptions({"bad": description}))


@pytest.mark.parametrize("name", ["gpt2", "bert"])
def test_a_model_without_a_chat_template(name):
    with pytest.raises(PromptjaxError, match="with a chat template") as error:
        Chat(tiny.model(name), BARE)
    assert ("direct" in str(error.value)) == (name == "gpt2")


def test_chat_suits_only_a_model_with_a_chat_template(model):
    plain = ["direct", "direct++", "channel"]
    assert [row.name for row in suitable_methods(tiny.model("gpt2"))] == plain
    assert [row.name for row in suitable_methods(model)] == ["chat", *plain]


def test_default_models():
    choose = METHODS["chat"].default_model
    assert choose("en", WORDS) == "HuggingFaceTB/SmolLM2-360M-Instruct"
    assert choose("zh", ["不", "很"]) == choose("other", WORDS) == "Qwen/Qwen2.5-0.5B-Instruct"


def test_the_command_with_classes_demonstrations_and_calibration(cli, saved, folder, tmp_path):
    run = cli(
        "classify",
        input=tiny.write_csv(tmp_path / "in.csv", text=TEXTS),
        classes=saved("name,description\nbad,no fun\nvery good,\n", "classes.csv"),
        train=saved("text,label\na dull film,bad\n", "train.csv"),
        model=folder,
        method="chat",
        calibration="content_free",
    )
    system = f"{REQUEST}\n- bad: no fun\n- very good"
    *raw, blank = (
        expected(folder, [DEMOS[0].text, "bad", t], system=system) for t in [*TEXTS, "N/A"]
    )
    found = [list(record["probabilities"].values()) for record in run.records]
    np.testing.assert_allclose(found, special.softmax(raw - blank, axis=1), atol=1e-4)


def test_the_estimator_selects_a_template_and_is_saved(folder, tmp_path):
    turns = {"{text} {label}": "{}", "{text} It was {label}": "{} It was"}
    options = dict(templates=list(turns), model=folder, method="chat", select="ppl")
    PromptClassifier(WORDS, **options).fit().save(tmp_path / "saved")
    found = PromptClassifier.load(tmp_path / "saved").predict_proba(TEXTS)
    for text, row in zip(TEXTS, found, strict=True):
        best = min(turns, key=lambda t: naive("gpt2").template_perplexity(t, text, WORDS))
        wanted = special.softmax(expected(folder, [turns[best].format(text)]))
        np.testing.assert_allclose(row, wanted, atol=1e-4)

"""Against whole conversations that transformers renders and tokenises, scored one at a time."""

import functools
import shutil

import numpy as np
import pytest
import transformers
from scipy import special

from promptjax import PromptClassifier, PromptjaxError
from promptjax.methods.chat import Chat
from promptjax.methods.registry import suitable_methods
from promptjax.models.chat_tokenizer import ChatTokenizer
from promptjax.models.language_model import LanguageModel
from promptjax.prompts.chat import Conversation
from promptjax.prompts.task import Example, Prompts
from tests import tiny
from tests.models import layouts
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
# As Mistral's later ones: the system's words open the user's turn if that comes last, and only so.
LATE_SYSTEM = (
    "{% for m in messages[1:] %}{% if m.role == 'user' %}{{ bos_token }} "
    "{{ messages[0].content ~ ' ' if loop.last }}{{ m.content }}{{ bos_token }}"
    "{% else %} {{ m.content }}{{ eos_token }}{% endif %}{% endfor %}"
)
TURNS = "{% for m in messages %}<|turn|>{{ m.role[0] }}\n{{ m.content }}<|end|>\n{% endfor %}"
LAST_TURN_OPEN = (
    "{% for m in messages %}{{ m.content }}{{ '<|end|>' if not loop.last }}{% endfor %}"
)
# Ways in which a generation prompt differs from a past turn, as in DeepSeek-R1's and Qwen3's.
OPENINGS = {
    "always thinks": TURNS + "{{ '<|turn|>a\n<think>\n' if add_generation_prompt }}",
    "can skip thinking": (
        tiny.CHAT_TEMPLATE
        + "{{ '<think> no\n' if add_generation_prompt and enable_thinking is false }}"
    ),
    "thought in the last turn": tiny.CHAT_TEMPLATE.replace(
        "{{ m.content }}", "{{ '<think> no\n' if loop.last and m.role[0] == 'a' }}{{ m.content }}"
    ),
}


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


def joined(folder, demos=DEMOS[:1], **options):
    """The tokens before a reply to the first text, and those of the first reply."""
    tokenizer = ChatTokenizer(LanguageModel(folder).tokenizer)
    dialogue = Conversation(BARE.templates[0], BARE.verbalizer, tokenizer, **options)(demos)
    text = tokenizer.piece(dialogue.form + TEXTS[0])
    return [*dialogue.before, *text, *dialogue.between], list(dialogue.replies[0])


@pytest.mark.parametrize("template", [ALTERNATING, LATE_SYSTEM], ids=["no system", "late system"])
@pytest.mark.parametrize("layout", [None, *layouts.SENTENCEPIECE])
def test_a_chat_template_with_spaces_and_no_generation_prompt(tmp_path, layout, template):
    folder = tmp_path / "model"
    if layout:
        layouts.sentencepiece_decoder(folder, layout)
    else:
        shutil.copytree(tiny.MODELS / "llama", folder)
    (folder / "chat_template.jinja").write_text(template)
    if layout and tokenizer_in(folder).tokenize("a") != ["▁a"]:
        pytest.skip("this version of transformers leaves out SentencePiece's first space")
    system = TASK if template == LATE_SYSTEM else None
    turns = ["a dull film" if system else f"{TASK}\n\na dull film", "bad", TEXTS[0]]
    prompt, reply = joined(folder)
    assert prompt == tokens(folder, turns, system=system, add_generation_prompt=True)
    own = tokenizer_in(folder)
    assert reply == own.encode(f"a bad{own.eos_token}", add_special_tokens=False)[1:]


@pytest.mark.parametrize("template", OPENINGS.values(), ids=OPENINGS)
def test_the_reply_follows_the_generation_prompt(tmp_path, template):
    folder = tiny.chat_model(tmp_path / "model", template)
    options = dict(system=TASK, add_generation_prompt=True, enable_thinking=False)
    prompt, reply = joined(folder)
    assert prompt == tokens(folder, ["a dull film", "bad", TEXTS[0]], **options)
    assert reply == tokenizer_in(folder).encode("bad<|end|>")


def test_without_a_generation_prompt_the_reply_has_the_heading_of_a_past_turn(tmp_path):
    folder = tiny.chat_model(tmp_path / "model", TURNS)
    prompt, reply = joined(folder, [])
    assert prompt + reply == tokens(folder, [TEXTS[0], "bad"], system=TASK)[:-1]


def test_a_released_classifier_keeps_its_reply_as_a_past_turn(folder, tmp_path):
    thinking = tiny.chat_model(tmp_path / "model", OPENINGS["always thinks"])
    PromptClassifier(WORDS, model=thinking, method="chat").fit().save(tmp_path / "saved")
    new = PromptClassifier.load(tmp_path / "saved").raw_scores(TEXTS[:1]).ravel()
    layouts.as_released(tmp_path / "saved")
    old = PromptClassifier.load(tmp_path / "saved").raw_scores(TEXTS[:1]).ravel()
    np.testing.assert_allclose(old, expected(folder, TEXTS[:1]), atol=1e-4)
    assert np.abs(new - old).max() > 0.01


@pytest.mark.parametrize(
    ("date", "written"),
    [
        ("strftime_now('%d %b %Y') if strftime_now is defined else 'never'", "26 Jul 2024"),
        (
            "'On ' + strftime_now('%A, %B %-d (%Y-%m-%d %H:%M)')",
            "On Friday, July 26 (2024-07-26 00:00)",
        ),
    ],
)
def test_a_template_that_writes_the_date_gets_a_fixed_one(tmp_path, date, written):
    dated = tiny.chat_model(tmp_path / "dated", f"\n{{{{ {date} }}}}{tiny.CHAT_TEMPLATE}")
    fixed = tiny.chat_model(tmp_path / "fixed", f"\n{written}{tiny.CHAT_TEMPLATE}")
    prompt, _ = joined(dated, [])
    assert prompt == tokens(fixed, TEXTS[:1], system=TASK, add_generation_prompt=True)


@pytest.mark.parametrize(
    ("template", "config", "generation", "first"),
    [
        (tiny.CHAT_TEMPLATE, ["<|endoftext|>"], ["<|endoftext|>"], "direct"),
        (tiny.CHAT_TEMPLATE, ["<|endoftext|>"], None, "direct"),
        (LAST_TURN_OPEN, ["<|endoftext|>"], None, "direct"),
        (tiny.CHAT_TEMPLATE, ["<|end|>"], None, "chat"),
        (tiny.CHAT_TEMPLATE, ["<|endoftext|>"], ["<|endoftext|>", "<|end|>"], "chat"),
        (LAST_TURN_OPEN, ["<|end|>"], None, "chat"),
        (tiny.CHAT_TEMPLATE, [], None, "chat"),
        ("{% for m in messages %}{{ m.role }}: {{ m.content }}. {% endfor %}", ["a"], None, "chat"),
    ],
    ids=range(8),
)
def test_a_model_that_never_ends_a_turn_is_not_taken_for_a_chat_model(
    tmp_path, template, config, generation, first
):
    folder = tiny.chat_model(tmp_path / "model", template)
    (folder / "generation_config.json").unlink()
    # As in Qwen2.5's base models at first, where the tokenizer's end token told nothing.
    layouts.update(folder / "tokenizer_config.json", eos_token="<|end|>")
    for name, ends in {"config.json": config, "generation_config.json": generation}.items():
        if ends is not None:
            ids = tokenizer_in(folder).convert_tokens_to_ids(ends)
            layouts.update(folder / name, eos_token_id=ids[0] if len(ids) == 1 else ids or None)
    assert suitable_methods(LanguageModel(folder))[0].name == first


def test_a_base_model_chats_if_asked_to_or_saved_so(folder, tmp_path):
    base = tiny.chat_model(tmp_path / "model")
    fitted = PromptClassifier(WORDS, model=base).fit()
    fitted.save(tmp_path / "saved")
    assert '"via": "chat"' in (tmp_path / "saved" / "classifier.json").read_text()
    (base / "generation_config.json").unlink()
    loaded = PromptClassifier.load(tmp_path / "saved")
    np.testing.assert_allclose(loaded.predict_proba(TEXTS), fitted.predict_proba(TEXTS), atol=1e-5)
    raw = Chat(LanguageModel(base), BARE)(TEXTS[:1]).raw[0, 0]
    np.testing.assert_allclose(raw, expected(folder, TEXTS[:1]), atol=1e-4)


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

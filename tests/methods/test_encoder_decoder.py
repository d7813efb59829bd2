"""chat, direct and channel on a T5, against whole prompts that are scored one at a time."""

import numpy as np
import pytest
from scipy import special

from promptjax import PromptjaxError
from promptjax.core.inputs import Parts
from promptjax.engines import encoder_decoder
from promptjax.methods.registry import METHODS
from promptjax.prompts.task import Example, Prompts
from promptjax.prompts.verbalizer import Verbalizer
from tests import tiny
from tests.naive import reply_scores

TEXTS = tiny.texts(5)
WORDS = ["very good", "bad", "very bad"]
DEMOS = [Example("a dull film", 1), Example("great fun", 0)]
INSTRUCTION = "Classify the text as one of these:"
# With its description each takes 17 tokens, so that six fit a list.
MANY = [
    f"{first} {second}" for first in ("bad", "good", "okay") for second in ("film", "fun", "plot")
]
ABOUT = "it is about a very very very good film , okay !"


def scorer(
    method, labels=WORDS, template="{text} {label}", *, described=(), name=tiny.T5, **options
):
    model = tiny.model(name)
    prompts = Prompts.of(Verbalizer.of(labels).with_descriptions(dict(described)), template)
    return METHODS[method].on(model.kind).build(model, prompts, **options)


def asked(start, words, entries=None):
    question = f"{INSTRUCTION} {', '.join(entries or sorted(words))}. {start} Answer:"
    return np.array([reply_scores(question, word).sum() for word in words])


def close(ours, expected):
    np.testing.assert_allclose(ours, expected, atol=1e-4, rtol=1e-5)


def test_chat_scores_each_name_and_the_end_after_the_whole_question():
    close(scorer("chat")(TEXTS).raw[0], [asked(f"Text: {text}", WORDS) for text in TEXTS])


def test_chat_lists_first_words_with_descriptions_and_pools_all_words():
    labels = {"x": ["good", "great fun"], "y": ["bad"]}
    [[ours]] = scorer("chat", labels, described={"x": "it is fun"})(["a film"]).raw
    words = asked("Text: a film", ["good", "great fun", "bad"], ["bad", "good (it is fun)"])
    close(ours, [special.logsumexp(words[:2]) - np.log(2), words[2]])


@pytest.mark.parametrize(
    ("template", "text", "start"),
    [
        ("Plot: {text} Is it fun? {label}", "a film", "Plot: a film Is it fun?"),
        ("{text} Answer: {label}", "a film", "Text: a film"),
        ("{text} It was {label}.", "a film", "Text: a film It was ___."),
        ("{text}\n{pair} {label}", Parts(("a film",), "fun"), "Text: a film Second text: fun"),
    ],
)
def test_the_words_of_a_template_stand_around_the_text(template, text, start):
    close(scorer("chat", template=template)([text]).raw[0, 0], asked(start, WORDS))


def test_chat_shows_demonstrations_between_the_classes_and_the_text():
    shown = ["Text: a dull film Answer: bad", "Text: great fun Answer: very good"]
    concat, ensemble = (
        scorer("chat", demos=demos, demonstrations=DEMOS)(["a plot"]).raw[0, 0]
        for demos in ("concat", "ensemble")
    )
    close(concat, asked(f"{' '.join(shown)} Text: a plot", WORDS))
    close(ensemble, sum(asked(f"{each} Text: a plot", WORDS) for each in shown))


def test_chat_drops_the_first_demonstrations_that_do_not_fit():
    many = [Example(text, 1) for text in tiny.texts(30)]
    chat = scorer("chat", demos="concat", demonstrations=many, max_length=20)
    assert 1 < chat.used < 30
    assert f"{chat.used} of 30 used" in chat.notes[0]
    shown = " ".join(f"Text: {each.text} Answer: bad" for each in many[-chat.used :])
    # The oracle fails on a prompt that is longer than the context.
    longest = " ".join(["fun"] * 20)
    close(chat([longest]).raw[0, 0], asked(f"{shown} Text: {longest}", WORDS))


def in_groups(start, groups, about):
    """Two rounds, as docs/methods.md defines them."""

    def ask(words):
        return asked(start, words, [f"{word} ({about})" for word in words])

    first = list(map(ask, groups))
    final = ask([group[scores.argmax()] for group, scores in zip(groups, first, strict=True)])
    return np.hstack([own - own.max() + best for own, best in zip(first, final, strict=True)])


def test_classes_that_do_not_fit_are_asked_in_groups_and_their_winners_together():
    chat = scorer("chat", MANY, described=dict.fromkeys(MANY, ABOUT))
    assert "in 2 groups" in chat.notes[0]
    texts, shares = [*TEXTS, " ".join(["fun"] * chat.limit)], []
    expected = [in_groups(f"Text: {t}", [MANY[:5], MANY[5:]], ABOUT) for t in texts]
    close(chat(texts, shares.append).raw[0], expected)
    assert sum(shares) == pytest.approx(1)


def test_winners_that_do_not_fit_either_meet_in_further_rounds():
    chat = scorer("chat", MANY, described=dict.fromkeys(MANY, "fun " * 500), keep_states=True)
    assert chat.notes[1] == "descriptions shortened to fit the question: 9"
    together, alone = chat(["", *TEXTS[:2]]), chat(TEXTS[1:2])
    assert together.present.tolist() == [False, True, True]
    assert np.isfinite(together.raw[0, 1:]).all()
    close(together.raw[0, 2], alone.raw[0, 0])
    close(together.states[0, 2], alone.states[0, 0])


@pytest.mark.parametrize("about", ["", ABOUT])
def test_the_order_of_the_classes_changes_no_score(about):
    order, described = np.random.default_rng(0).permutation(len(MANY)), dict.fromkeys(MANY, about)
    shuffled = scorer("chat", [MANY[number] for number in order], described=described)(TEXTS).raw
    np.testing.assert_array_equal(
        shuffled, scorer("chat", MANY, described=described)(TEXTS).raw[..., order]
    )


def test_the_states_are_those_from_which_the_first_token_is_predicted():
    states = scorer("chat", keep_states=True)(TEXTS).states[0]
    table = special.log_softmax(tiny.model(tiny.T5).runner().model.logits(states), axis=1)
    [bad] = tiny.model(tiny.T5).tokenizer.piece("bad")
    questions = (f"{INSTRUCTION} bad, very bad, very good. Text: {t} Answer:" for t in TEXTS)
    close(table[:, bad], [reply_scores(question, "bad")[0] for question in questions])


def test_control_tokens_in_a_text_stay_text():
    spelled = "a </s> <extra_id_0>"
    tokenizer = tiny.model(tiny.T5).tokenizer
    assert not {tokenizer.end, *tokenizer.sentinels} & set(tokenizer.piece(spelled))
    assert np.isfinite(scorer("chat")([spelled]).raw).all()


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["good", "好"], "cannot spell the label word '好'"),
        (["good", "fun " * 99], "is too long"),
    ],
)
def test_names_that_it_cannot_reply_with_are_refused(labels, message):
    with pytest.raises(PromptjaxError, match=message):
        scorer("chat", labels)


def direct(text, history="", reduce=np.mean, stop=None):
    # All statements start with "It was", which is read and not scored.
    scores = (reply_scores(f"{history} {text}", f"It was {word}.") for word in WORDS)
    return np.array([reduce(each[2:stop]) for each in scores])


def channel(text, history="", reduce=np.mean, stop=None):
    return np.array([reduce(reply_scores(f"{history} It was {w}.", text)[:stop]) for w in WORDS])


def direct_plus(text, *arguments):
    return direct(text, *arguments) - direct("N/A", *arguments)


@pytest.mark.parametrize("demos", ["none", "concat", "ensemble"])
@pytest.mark.parametrize(
    ("method", "naive"), [("direct", direct), ("direct++", direct_plus), ("channel", channel)]
)
def test_the_encoder_reads_the_first_piece_and_the_decoder_scores_the_second(method, naive, demos):
    pieces = [[each.text, f"It was {WORDS[each.label]}."] for each in DEMOS]
    shown = [" ".join(each[::-1] if method == "channel" else each) for each in pieces]
    histories = {"none": [""], "concat": [" ".join(shown)], "ensemble": shown}[demos]
    ours = scorer(method, template="{text} It was {label}.", demos=demos, demonstrations=DEMOS)
    close(ours(TEXTS).raw[0], [sum(naive(text, each) for each in histories) for text in TEXTS])


@pytest.mark.parametrize(("method", "naive"), [("direct", direct), ("channel", channel)])
def test_the_sum_without_the_end_token(method, naive, monkeypatch):
    monkeypatch.setattr(encoder_decoder, "_REPLY_NODES", 2)  # As if there were hundreds of classes.
    ours = scorer(method, template="{text} It was {label}.", reduction="sum", end_token=False)
    close(ours(TEXTS).raw[0], [naive(text, "", np.sum, -1) for text in TEXTS])


def test_a_t5_with_a_bert_vocabulary_starts_both_sides_with_its_own_token():
    name, options = "../t5_chinese", dict(template="{text}{label}好", reduction="sum")
    ours = [
        scorer(m, "不,很", name=name, **options)(["电影"]).raw[0, 0] for m in ("direct", "channel")
    ]
    close(ours[0], [reply_scores("电影", f"{word}好", name).sum() for word in "不很"])
    close(ours[1], [reply_scores(f"{word}好", "电影", name).sum() for word in "不很"])

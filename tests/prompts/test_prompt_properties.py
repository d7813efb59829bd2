"""Labels and templates read back as they were meant, and any others end in a message."""

import re

from hypothesis import given, settings
from hypothesis import strategies as st

from promptjax import PromptjaxError
from promptjax.prompts.template import Template
from promptjax.prompts.verbalizer import Verbalizer

QUICK = settings(derandomize=True, database=None, deadline=None, max_examples=60)
PIECES = [*"ab,，=|\\{}!:[. \n好", "{text}", "{label}", "{pair}", "{text:}", "{{", "}}"]
TEXTS = st.lists(st.sampled_from(PIECES) | st.characters(), max_size=5).map("".join)
WORDS = TEXTS.map(str.strip).filter(bool)


def doubled(literal):
    return re.sub("[{}]", r"\g<0>\g<0>", literal)


@QUICK
@given(words=st.lists(WORDS, min_size=5, max_size=5, unique=True), comma=st.sampled_from(",，"))
def test_escaped_labels_read_back(words, comma):
    a, b, c, d, e = (re.sub(r"[,，=|\\]", r"\\\g<0>", word) for word in words)
    found = Verbalizer.of(f"{a}={b}|{c}{comma} {d} {comma}{e}").as_mapping()
    expected = [(words[0], words[1:3]), (words[3], [words[3]]), (words[4], [words[4]])]
    assert list(found.items()) == expected
    assert list(Verbalizer.of(found).as_mapping().items()) == expected


@QUICK
@given(labels=st.lists(TEXTS).map(",".join) | st.lists(TEXTS) | st.dictionaries(TEXTS, TEXTS))
def test_any_labels_end_in_classes_or_a_message(labels):
    try:
        found = Verbalizer.of(labels)
    except PromptjaxError as error:
        assert re.search("class|labels", str(error), re.IGNORECASE)
    else:
        assert len(set(found.classes)) == len(found.words) >= 2
        assert all(word and word == word.strip() for word in (*found.classes, *found.flat_words))
        assert len(set(found.flat_words)) == len(found.flat_words)


@QUICK
@given(
    slots=st.permutations(["text", "label"]) | st.permutations(["text", "label", "pair"]),
    literals=st.lists(TEXTS, min_size=4, max_size=4),
    values=st.fixed_dictionaries(dict.fromkeys(["text", "label", "pair"], TEXTS)),
)
def test_a_templates_parts_spell_what_it_says(slots, literals, values):
    source, expected = doubled(literals[0]), literals[0]
    for slot, literal in zip(slots, literals[1:], strict=False):
        source += f"{{{slot}}}{doubled(literal)}"
        expected += values[slot] + literal
    parsed = Template.parse(source)
    text, label, pair = values["text"], values["label"], values["pair"]
    held = parsed.holds.fill(text, pair) if parsed.holds else text
    first, last = (held, label) if parsed.text_first else (label, held)
    tail = parsed.second.fill(text, pair) + parsed.end if parsed.second else ""
    assert parsed.before + first + parsed.between + last + parsed.after + tail == expected


@QUICK
@given(
    source=st.tuples(TEXTS, st.just("{text}"), TEXTS, st.just("{label}"), TEXTS).map("".join)
    | TEXTS,
    word=WORDS,
)
def test_any_template_ends_in_prompts_or_a_message(source, word):
    try:
        template = Template.parse(source)
        assert word in template.statement(word)
        assert not (template.inner_gap + template.outer_gap).strip()
        assert word in template.hypothesis(word).fill("a", "b")
    except PromptjaxError as error:
        assert repr(source) in str(error)

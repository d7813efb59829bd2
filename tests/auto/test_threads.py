"""Which lines of a mail are a quoted thread. `test_cases.py` has when such a thread is read."""

import pytest

from promptjax.prompts.quotes import quoted_lines

REPLY, OLD = "Now I was charged twice.", "Your parcel is on its way."
WROTE = "On Tue, 3 Mar 2026 at 09:14, Support <help@example.com> wrote:"
OUTLOOK = "From: Support <help@example.com>\nSent: Tuesday\nTo: Ann\nSubject: Your order"


def own_words(text):
    lines = zip(text.split("\n"), quoted_lines(text), strict=True)
    return " ".join(" ".join(line for line, is_quoted in lines if not is_quoted).split())


@pytest.mark.parametrize("line_break", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "text",
    [
        f"{REPLY}\n\n{WROTE}\n> {OLD}\n> > Where is it?",
        f"{REPLY}\n\n{WROTE}\n\n{OLD}",
        f"{REPLY}\n\n{WROTE.replace(' <', chr(10) + '<')}\n> {OLD}",
        f"{REPLY}\n\n-----Original Message-----\n{OUTLOOK}\n\n{OLD}",
        f"{REPLY}\n{OUTLOOK}\n\n{OLD}\n\n{WROTE}\n> Where is it?",
        f"{REPLY}\n\nAm 03.03.2026 um 09:14 schrieb Support <help@example.com>:\n> {OLD}",
        f"{REPLY}\n\n> {OLD}\n> Yours\n",
        f"{WROTE}\n> {OLD}\n\n{REPLY}",
        f"{WROTE}\n> {OLD}\nNow I was\n> Is it there?\ncharged twice.",
    ],
)
def test_a_reply_is_what_its_writer_wrote(text, line_break):
    assert own_words(text.replace("\n", line_break)) == REPLY


@pytest.mark.parametrize(
    "text",
    [
        f"Please see to this today.\n\n---------- Forwarded message ---------\n{OUTLOOK}\n\n{OLD}",
        f"Please see to this today.\n\nBegin forwarded message:\n\n{OUTLOOK}\n\n{OLD}",
        "It printed\n> out of memory\nand then it stopped.",
        f"> {OLD}\n> It is not.",
        f"{REPLY} {WROTE} {OLD}",
        "",
    ],
)
def test_other_texts_quote_no_thread(text):
    assert not any(quoted_lines(text))

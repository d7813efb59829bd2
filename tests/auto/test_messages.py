"""Signatures and emoji, without a real model."""

import json
from pathlib import Path

import pytest

from promptjax.core.inputs import Parts
from promptjax.pipeline.explaining import mark_words
from promptjax.pipeline.options import Options
from promptjax.prompts.messages import as_message
from promptjax.prompts.task import Example
from promptjax.workflows.fitting import fit
from tests import tiny

BODY, SIGNED = "Now I was charged twice for it.", "Ann Lee\nParcels and pallets\nConfidential."


@pytest.mark.parametrize(
    "closing", ["Best regards", "Many thanks,", "Sincerely,", "Cheers,", "Viele Grüße", "-- "]
)
@pytest.mark.parametrize("line_break", ["\n", "\r\n"])
def test_a_signature_is_left_out(closing, line_break):
    assert as_message(f"{BODY}\n\n{closing}\n{SIGNED}".replace("\n", line_break), "en") == BODY


@pytest.mark.parametrize(
    "rest",
    [
        "P.S. My parcel is lost too.",
        "P.D. Llegó roto.",
        "\nEDIT: it arrived broken.",
        "El 3 mar 2026 a las 9:14, Bob (<b@example.com>) escribió:\nEstá en camino.",
        "> Your parcel is on its way.",
        "On Tue, 3 Mar 2026 at 09:14, Support <help@example.com> wrote:\nIt is on its way.",
        "From: Support <help@example.com>\nSent: Tuesday\nTo: Ann\n\nIt is on its way.",
        "Am 03.03.2026 um 09:14 schrieb Support <help@example.com>:\nEs ist unterwegs.",
        "---------- Forwarded message ---------\nIt is on its way.",
    ],
)
def test_a_postscript_or_an_earlier_message_stays(rest):
    assert as_message(f"{BODY}\n\nCheers,\n{SIGNED}\n{rest}", "en") == f"{BODY}\n{rest}"


@pytest.mark.parametrize(
    "text",
    [
        "All on one line.  Thanks, Ann",
        f"{BODY}\nThanks, but my card\nWas Declined",
        "Dear Sir,\nBilling Team\nI was charged twice.",
        f"{BODY}\n\nHi Ann,\nmy parcel is lost",
        f"{BODY}\n\nHi Ann,\nIt is Lost.",
        "These two have failed:\n- the login\n- the payment",
        "Please send it to\nElm Road,\nLeeds\nand not to my office.",
        f"See below.\n\nThanks,\n{SIGNED}",
        f"{BODY}\n\nYours,\nAnn" + "\nThe story went on." * 20,
        "Jane Smith\n12 Elm Road\n\nDear Sir,\n\nNotice Of Cancellation\nClose my account.",
        f"{BODY}\n\nAnn Lee,\nElm Road\nAlso, my parcel is lost.",
        f"{BODY}\n--\nPROS\nlight\n--\nCONS\nbroke after two days",
        f"{BODY}\nThanks\nOK\nMy card was stolen",
        f"{BODY}\n\nThanks,\nOrder 12345\nis lost.",
        "东西已经收到了，包装很好。\n用了两天，\n就坏了\n差评！",
        "if a → b:\n    x = 1  # ▪ ✓",
        "\n  \n",
        f"{BODY}\n\nOn " + "and on " * 100_000 + "\nwe went.",
    ],
    ids=lambda text: text[-20:],
)
def test_other_texts_stay_as_they_are(text):
    assert as_message(text, "en") == text


@pytest.mark.parametrize(
    ("text", "language", "expected"),
    [
        ("Soup👍👍👍!", "en", "Soup (3 thumbs up) !"),
        ("⭐\ufe0f⭐\ufe0f, not ⭐", "en", "(2 star) , not (star)"),
        ("👎🏽 ❤️", "en", "(thumbs down) (red heart)"),
        ("Acme™ © é, 好", "en", "Acme™ © é, 好"),
        ("汤💔", "zh", "汤 (心碎)"),
        (Parts(("a 💔",), "b"), "en", Parts(("a (broken heart)",), "b")),
    ],
)
def test_emoji_become_their_unicode_names(text, language, expected):
    assert as_message(text, language) == expected


def test_only_a_new_fit_of_auto_cleans_messages_and_the_output_keeps_the_text(cli):
    texts = ["it was a good film 👍\n\nCheers,\nAnn\na bad one", "it was a good film (thumbs up)"]
    flags = dict(input=tiny.write_csv(Path("in.csv"), text=texts), scores=True)
    new = dict(labels="bad,good", model=tiny.MODELS / "roberta", **flags)

    def reads_alike(run):
        assert [row["text"] for row in run.records] == texts
        first, second = (row["scores"][0] for row in run.records)
        return first == pytest.approx(second, abs=1e-5)

    assert reads_alike(cli("classify", save="saved", **new))
    assert reads_alike(cli("classify", classifier="saved", **flags))
    assert not reads_alike(cli("classify", method="cloze", **new))
    # The folders of earlier releases lack this key.
    manifest = json.loads((file := Path("saved/classifier.json")).read_text())
    del manifest["sources"][0]["messages"]
    file.write_text(json.dumps(manifest))
    assert not reads_alike(cli("classify", classifier="saved", **flags))


def test_labels_learn_nothing_from_a_signature():
    body, labelled = "it was a good film.", [Example("good Ann", 1), Example("dull plot", 0)]
    pipeline = fit(Options(labels="bad,good", model=tiny.MODELS / "mpnet"), [], labelled)
    plain, signed = pipeline.run([body, f"{body}\n\nCheers,\nAnn\ndull plot"]).probabilities
    assert signed == pytest.approx(plain, abs=1e-4)


def test_no_word_of_a_signature_is_marked_as_having_mattered():
    text = "it was a good film.\n\nCheers,\nAnn\n" + "bad " * 6
    labelled = [Example("it was a good film.", 1), Example("dull plot", 0)]
    pipeline = fit(Options(labels="bad,good", model=tiny.MODELS / "mpnet"), [text], labelled)
    both = mark_words(pipeline, [text, text], [0, 1])
    assert ["".join(stretch for stretch, _ in each) for each in both] == [text, text]
    marked = {stretch for each in both for stretch, matters in each if matters}
    assert marked
    assert marked <= {"it", "was", "a", "good", "film."}

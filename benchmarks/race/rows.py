"""The rows of the benchmark."""

import dataclasses
import random
from typing import Any

from shared_data import draw, read

from promptjax.prompts.task import load_task
from race.job import Job

CHINESE, ROBERTA = "google-bert/bert-base-chinese", "FacebookAI/roberta-base"
GPT2 = "openai-community/gpt2"


@dataclasses.dataclass(frozen=True)
class Row:
    """A job, and how a peer finds its batch size: on `trial` of the texts, from `guess` on."""

    title: str
    job: Job
    trial: int
    guess: int


def rows(*, scale: float, made_up: bool) -> dict[str, Row]:
    """With `scale` times the usual number of texts, as far as there are so many."""
    chinese, english, demonstrations = _made_up() if made_up else _real()
    words = ["terrible", "great"]

    def job(method: str, model: str, count: int, **settings: Any) -> Job:
        pool, count = chinese if model == CHINESE else english, max(2, round(count * scale))
        return Job(method=method, model=model, texts=pool[:count], **settings)

    def causal(method: str, demos: str, count: int) -> Job:
        shown = () if demos == "none" else demonstrations
        prompts = dict(templates=["{text} It was {label} ."], words=words)
        return job(method, GPT2, count, demos=demos, demonstrations=shown, **prompts)

    templates = list(map(str, load_task("sst2").default.templates))
    return {
        "chinese": Row(
            "pseudo-perplexity, bert-base-chinese", job("pseudo_perplexity", CHINESE, 48), 8, 32
        ),
        "roberta": Row(
            "pseudo-perplexity, roberta-base", job("pseudo_perplexity", ROBERTA, 16), 3, 16
        ),
        "cloze": Row(
            "cloze, four templates",
            job("cloze", ROBERTA, 64, templates=templates, words=words),
            24,
            16,
        ),
        "channel_concat": Row("channel, 16 concatenated", causal("channel", "concat", 64), 2, 1),
        "direct_concat": Row("direct, 16 concatenated", causal("direct", "concat", 64), 2, 1),
        "ensemble": Row("channel, ensemble of 16", causal("channel", "ensemble", 12), 1, 8),
        "channel": Row("channel, no demonstrations", causal("channel", "none", 64), 24, 16),
    }


_Sources = tuple[list[str], list[str], list[tuple[str, int]]]


def _real() -> _Sources:
    """Waimai, whose texts all have about the same length, and SST-2, whose texts do not."""
    chinese, english = (draw(f"{name}/test.csv", 10_000) for name in ("zh/waimai", "en/sst2"))
    # As selection by perplexity sees them: a character is a token, and the template adds four.
    filled = [f"很满意。{each.text}" for each in chinese if len(each.text) == 15]
    return filled, [each.text for each in english], read("en/sst2/kshot/16-13.csv")


def _made_up() -> _Sources:
    """Texts about as long as the real ones, in the words of `checkpoints.py`."""
    rng = random.Random(0)

    def text(tokens: int) -> str:
        return " ".join(f"w{rng.randrange(20_000)}" for _ in range(tokens))

    english = [text(round(rng.triangular(2, 50, 18))) for _ in range(10_016)]
    demonstrations = [(each, number % 2) for number, each in enumerate(english[:16])]
    return [text(19) for _ in range(10_000)], english[16:], demonstrations

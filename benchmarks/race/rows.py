"""The rows of the benchmark."""

import dataclasses
import random
from typing import Any, NamedTuple

import auto_tasks
from shared_data import draw, read

from promptjax.prompts.task import load_task
from race.job import END, Job

CHINESE, ROBERTA = "google-bert/bert-base-chinese", "FacebookAI/roberta-base"
MODERNBERT, DEBERTA = "answerdotai/ModernBERT-base", "MoritzLaurer/deberta-v3-base-zeroshot-v2.0"
MINILM, MPNET = "sentence-transformers/all-MiniLM-L6-v2", "sentence-transformers/all-mpnet-base-v2"
GPT2, SMOLLM = "openai-community/gpt2", "HuggingFaceTB/SmolLM2-360M-Instruct"
FLAN = "google/flan-t5-base"
TURN, END_OF_TURN = "<|im_start|>", "<|im_end|>"
_TOPICS = ["world", "sports", "business", "technology"]
_INSTRUCTION = "Classify each text. Reply with only the name of its class:"


@dataclasses.dataclass(frozen=True)
class Row:
    """A job, and how a peer finds its batch size: on `trial` of the texts, from `guess` on."""

    job: Job
    trial: int
    guess: int


class Texts(NamedTuple):
    """`short` have about 23 tokens, `news` 50, and `mixed` from a few to 200."""

    chinese: list[str]
    short: list[str]
    news: list[str]
    mixed: list[str]
    questions: list[str]
    intents: list[str]
    demonstrations: list[tuple[str, int]]


def rows(*, scale: float, made_up: bool) -> dict[str, Row]:
    """With `scale` times the usual number of texts, as far as there are so many."""
    texts, sentiments = _made_up() if made_up else _real(), ["terrible", "great"]

    def job(method: str, model: str, pool: list[str], count: int, **settings: Any) -> Job:
        start, end = (TURN, END_OF_TURN) if model == SMOLLM else (END, END)
        chosen = pool[: max(2, round(count * scale))]
        return Job(method=method, model=model, texts=chosen, start=start, end=end, **settings)

    def causal(method: str, model: str, demos: str, count: int) -> Job:
        prompts = dict(templates=["{text} It was {label} ."], words=sentiments, demos=demos)
        shown = () if demos == "none" else texts.demonstrations
        return job(method, model, texts.short, count, demonstrations=shown, **prompts)

    def topics(method: str, model: str, pool: list[str], count: int) -> Job:
        prompts = dict(templates=["{text} This text is about {label}."], words=_TOPICS)
        return job(method, model, pool, count, **prompts)

    def cloze(model: str) -> Job:
        templates = list(map(str, load_task("sst2").default.templates))
        return job("cloze", model, texts.short, 64, templates=templates, words=sentiments)

    def pseudo(model: str, pool: list[str], count: int) -> Job:
        return job("pseudo_perplexity", model, pool, count)

    def question(pool: list[str], count: int, names: list[str]) -> Job:
        listing = ", ".join(sorted(names, key=str.casefold))
        around = [f"Classify the text as one of these: {listing}. Text: ", " Answer:"]
        prompts = dict(templates=["{text} {label}"], words=names, dialogue=around)
        return job("question", FLAN, pool, count, **prompts)

    descriptions = [f"the customer asks about {name}" for name in texts.intents]
    classes = map("- {}: {}".format, texts.intents, descriptions)
    system = "\n".join([f"{TURN}system", _INSTRUCTION, *classes])
    dialogue = [f"{system}{END_OF_TURN}\n{TURN}user\n", f"{END_OF_TURN}\n{TURN}assistant\n"]
    chat = dict(templates=["{text} {label}"], words=texts.intents, descriptions=descriptions)
    chat["dialogue"] = [*dialogue, END_OF_TURN]
    usual = {
        "minilm": Row(topics("embedding", MINILM, texts.short, 1500), trial=256, guess=32),
        "minilm_mixed": Row(topics("embedding", MINILM, texts.mixed, 500), trial=128, guess=8),
        "mpnet": Row(topics("embedding", MPNET, texts.short, 300), trial=64, guess=16),
        "mpnet_mixed": Row(topics("embedding", MPNET, texts.mixed, 128), trial=32, guess=4),
        "nli": Row(topics("nli", DEBERTA, texts.news, 40), trial=8, guess=8),
        "modernbert_cloze": Row(cloze(MODERNBERT), trial=12, guess=16),
        "modernbert_pseudo": Row(pseudo(MODERNBERT, texts.short, 12), trial=2, guess=16),
        "roberta_cloze": Row(cloze(ROBERTA), trial=12, guess=16),
        "roberta_pseudo": Row(pseudo(ROBERTA, texts.short, 16), trial=2, guess=16),
        "chinese_pseudo": Row(pseudo(CHINESE, texts.chinese, 24), trial=4, guess=32),
        "smollm_perplexity": Row(job("perplexity", SMOLLM, texts.news, 64), trial=16, guess=8),
        "smollm_chat": Row(job("chat", SMOLLM, texts.questions, 32, **chat), trial=2, guess=1),
        "smollm_channel": Row(causal("channel", SMOLLM, "concat", 64), trial=8, guess=8),
        "flan_4": Row(question(texts.news, 64, _TOPICS), trial=16, guess=8),
        "flan_20": Row(question(texts.questions, 32, texts.intents), trial=4, guess=2),
        "gpt2_channel": Row(causal("channel", GPT2, "concat", 128), trial=32, guess=8),
        "gpt2_alone": Row(causal("channel", GPT2, "none", 128), trial=32, guess=16),
        "gpt2_direct": Row(causal("direct", GPT2, "concat", 128), trial=32, guess=8),
        "gpt2_ensemble": Row(causal("channel", GPT2, "ensemble", 16), trial=8, guess=8),
    }
    # More texts are for a device that wants larger batches too.
    return {
        name: Row(row.job, max(1, round(row.trial * scale)), round(row.guess * max(1, scale / 4)))
        for name, row in usual.items()
    }


def _real() -> Texts:
    waimai, short, news, yelp = (
        [each.text for each in draw(f"{name}/test.csv", 10_000)]
        for name in ("zh/waimai", "en/sst2", "en/agnews", "en/yelp_full")
    )
    short += [each.text for each in draw("en/mr/test.csv", 10_000)]
    reviews = [text for text in yelp if len(text) < 800]
    mixed = [text for three in zip(short, news, reviews, strict=False) for text in three]
    banking = auto_tasks.read("banking77", "test").draw(10_000)
    return Texts(
        # As selection by perplexity sees them: a character is a token, and the template adds four.
        chinese=[f"很满意。{text}" for text in waimai if len(text) == 15],
        short=short,
        news=news,
        mixed=mixed,
        questions=[row.text.strip() for row in banking.rows],
        intents=[name.replace("_", " ") for name in banking.classes[::4]],
        demonstrations=read("en/sst2/kshot/16-13.csv"),
    )


def _made_up() -> Texts:
    """Texts about as long as the real ones, in the words of `checkpoints.py`."""
    rng = random.Random(0)

    def texts(least: int, usual: int, most: int, count: int = 10_000) -> list[str]:
        lengths = (round(rng.triangular(least, most, usual)) for _ in range(count))
        return [" ".join(f"w{rng.randrange(20_000)}" for _ in range(n)) for n in lengths]

    shown = [(text, number % 2) for number, text in enumerate(texts(2, 8, 30, 16))]
    pools = texts(19, 19, 19), texts(2, 18, 50), texts(20, 45, 90), texts(2, 10, 200)
    return Texts(*pools, texts(4, 8, 30), texts(2, 3, 5, 20), shown)

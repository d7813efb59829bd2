"""The experiments of Min et al., sized for two cores: python benchmarks/results_min.py [PART ...]

It prints the tables of docs/results.md. The parts are the functions on the last line.
"""

import itertools
from collections.abc import Callable, Mapping

import numpy as np
import shared_data
from printing import header, show
from sweeps import Runs, beats, by_task, has_better_worst, run_parts, sweep

from promptjax.experiments.cell import Cell
from promptjax.experiments.datasets import Dataset
from promptjax.reports.sweep.results import Run

METHODS = ("direct", "direct++", "channel")
TUNED = {"channel-prompt": "channel prompt", "direct-prompt": "direct prompt", "head": "head"}
# The four studies of tuning share a folder, and so the runs that they have in common.
STUDIES = dict(
    model="openai-community/gpt2-medium", dtype="bfloat16", template=1, seed=[13, 21], max_rows=300
)
Rows = Mapping[str, Callable[[Runs], str]]


def with_demonstrations(workdir: str, **settings: object) -> Runs:
    only = [f"{method}-{form}" for form in ("none", "concat") for method in METHODS]
    sizes = dict(task=["sst2", "trec", "agnews"], template="[0,1]", seed=[13, 21], max_rows=100)
    return sweep("min2021_demonstrations", workdir, sizes, only=only, **settings)


def means(*forms: str, methods: tuple[str, ...] = METHODS) -> Rows:
    def cell(variant: str) -> Callable[[Runs], str]:
        return lambda runs: runs(variant).mean_and_worst()

    return {f"{form}, {method}": cell(f"{method}-{form}") for form in forms for method in methods}


CHANNEL_LEADS: Rows = {
    "After concatenated demonstrations, channel beats direct": lambda r: beats(
        r("channel-concat"), r("direct-concat")
    ),
    "It beats direct++ too": lambda r: beats(r("channel-concat"), r("direct++-concat")),
    "Its worst run is better than either's": lambda r: has_better_worst(
        r("channel-concat"),
        max(r("direct-concat"), r("direct++-concat"), key=lambda each: each.by_run().min()),
    ),
    "These demonstrations help channel": lambda r: beats(r("channel-concat"), r("channel-none")),
}
WITHOUT_DEMONSTRATIONS: Rows = {
    "Without demonstrations, direct++ beats channel": lambda r: beats(
        r("direct++-none"), r("channel-none")
    )
}


def demonstrations() -> None:
    runs = with_demonstrations("demonstrations")
    by_task("on GPT-2 Large", runs, means("none", "concat"))
    by_task("finding on GPT-2 Large", runs, {**CHANNEL_LEADS, **WITHOUT_DEMONSTRATIONS})


def flan_t5() -> None:
    runs = with_demonstrations("flan", model="google/flan-t5-base", dtype="bfloat16")
    by_task("on Flan-T5", runs, means("none", "concat"))
    by_task("finding on Flan-T5", runs, {**CHANNEL_LEADS, **WITHOUT_DEMONSTRATIONS})


def ensemble() -> None:
    only = [f"{method}-{form}" for form in ("concat", "ensemble") for method in METHODS]
    sizes = dict(task="sst2", template="[0,1]", seed=13, max_rows=100, dtype="bfloat16")
    runs = sweep("min2021_demonstrations", "ensemble", sizes, only=only)
    header("method", "concatenated", "as an ensemble")
    for method in METHODS:
        show(method, *(runs(f"{method}-{f}").mean_and_worst() for f in ("concat", "ensemble")))
    header("finding on ensembles", "SST-2")
    for method in METHODS[:2]:
        verdict = beats(runs(f"{method}-ensemble"), runs(f"{method}-concat"))
        show(f"For {method}, an ensemble beats concatenation", verdict)
    verdict = beats(runs("channel-concat"), runs("channel-ensemble"))
    show("For channel, concatenation beats an ensemble", verdict)
    for method in METHODS[:2]:
        verdict = beats(runs("channel-ensemble"), runs(f"{method}-ensemble"))
        show(f"In an ensemble, channel beats {method}", verdict)


def tuning() -> None:
    seeds, untuned = [13, 21, 42], ["channel-untuned", "direct-untuned"]
    sizes = dict(task="sst2", template=1, seed=seeds, max_rows=300, dtype="bfloat16")
    sizes["channel-concat.seed"] = 13
    runs = sweep("min2021_tuning", "tuning", sizes, only=[*TUNED, "channel-concat", *untuned])
    channel, direct, head, concat = map(runs, [*TUNED, "channel-concat"])
    plain_channel, plain_direct = map(runs, untuned)
    header("tuned on GPT-2 Large", *(f"seed {seed}" for seed in seeds), "mean", "untuned")
    for variant, before in zip(TUNED, (plain_channel, plain_direct, plain_direct), strict=True):
        each = [runs(variant, seed=seed) for seed in seeds]
        show(TUNED[variant], *(r.mean() for r in [*each, runs(variant), before]))
    show("channel after demonstrations", concat.mean(), "", "", "", plain_channel.mean())
    header("finding on tuning", "SST-2")
    show("A tuned channel prompt beats a tuned direct prompt", beats(channel, direct))
    show("Its worst run is better", has_better_worst(channel, direct))
    show("Tuning a prompt helps channel", beats(channel, plain_channel))
    show("Tuning a prompt helps direct", beats(direct, plain_direct))
    show("A tuned head beats the direct prompt", beats(head, direct))
    show("It beats the untuned model too", beats(head, plain_direct))
    show("The channel prompt beats the head", beats(channel, head))
    show("The channel prompt beats demonstrations", beats(channel, concat))


def study(config: str, **settings: object) -> Runs:
    """Without dropout, a head's 100 steps need only one pass of the model."""
    cheap_head = {"head.dropout": "false"} if config != "transfer" else {}
    return sweep(f"min2021_{config}", "studies", STUDIES | cheap_head, **settings)


def compare_tuned(corner: str, points: Mapping[str, Runs]) -> None:
    header(corner, *TUNED.values(), "channel beats direct", "channel beats the head")
    for name, runs in points.items():
        channel, *others = map(runs, TUNED)
        accuracies = (each.mean_and_worst() for each in [channel, *others])
        show(name, *accuracies, *(beats(channel, other) for other in others))


def labels() -> None:
    counts = [4, 16, 64]
    runs = study("k", task="sst2", k=counts)
    compare_tuned("labels", {str(k): runs(k=k) for k in counts})
    header("finding on the number of labels", *TUNED.values())
    for few, many in itertools.pairwise(counts):
        show(f"{many} beat {few}", *(beats(runs(v, k=many), runs(v, k=few)) for v in TUNED))


def imbalance() -> None:
    drawn = study("imbalance", task="sst2", imbalance=[0.0, 0.125, 0.5], upsample="false")
    upsampled = study("imbalance", task="sst2", imbalance=0.125, upsample="true")
    none, two, eight = (drawn(imbalance=share) for share in (0.0, 0.125, 0.5))
    points = {"none": none, "2": two, "2, upsampled": upsampled, "8": eight}
    compare_tuned("negative texts of 16", points)
    header("finding on imbalance", *TUNED.values())
    show("Two negatives do worse than eight", *(beats(eight(v), two(v)) for v in TUNED))
    show("Upsampling them helps", *(beats(upsampled(v), two(v)) for v in TUNED))


def unseen() -> None:
    untuned = {"channel-none": "channel, untuned", "direct++-none": "direct++, untuned"}
    runs = study("unseen", task="trec", seed=[13], only=[*TUNED, *untuned])
    data = Dataset("trec", {}, shared_data.path(""))

    def is_unseen(run: Run) -> np.ndarray:
        seen = [each.label for each in data.training(Cell(**run.entry["settings"]))]
        return ~np.isin(run.result.arrays["labels"], seen)

    by_seed = {run.entry["settings"]["seed"]: is_unseen(run) for run in runs("head").runs}

    def on_unseen(variant: str) -> float:
        own = (runs(variant, seed=seed) if variant in TUNED else runs(variant) for seed in by_seed)
        right = (each.by_text()[rows] for each, rows in zip(own, by_seed.values(), strict=True))
        return np.concatenate([*right]).mean() / 100

    header("with unseen classes", "all texts", "texts of unseen classes")
    for variant, name in (TUNED | untuned).items():
        show(name, runs(variant).mean(), on_unseen(variant))
    header("finding on unseen classes", "TREC")
    others = {"direct-prompt": "direct prompt", "head": "head", "channel-none": "untuned channel"}
    for variant, name in others.items():
        show(f"The channel prompt beats the {name}", beats(runs("channel-prompt"), runs(variant)))


def transfer() -> None:
    tasks = ["sst2", "mr", "sst5", "trec", "agnews"]
    runs = study("transfer", source="sst2", task=tasks, seed=[13], max_length=112)
    by_task(
        "tuned on SST-2",
        runs,
        {
            "channel prompt": lambda r: r("channel-prompt").mean(),
            "direct prompt": lambda r: r("direct-prompt").mean(),
            "channel, untuned": lambda r: r("channel-none").mean(),
            "direct++, untuned": lambda r: r("direct++-none").mean(),
            "channel beats direct": lambda r: beats(r("channel-prompt"), r("direct-prompt")),
            "its prompt helps": lambda r: beats(r("channel-prompt"), r("channel-none")),
        },
    )


if __name__ == "__main__":
    run_parts(demonstrations, ensemble, tuning, labels, imbalance, unseen, transfer, flan_t5)

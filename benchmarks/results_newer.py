"""The papers' questions, asked of newer models: python benchmarks/results_newer.py [PART ...]

It prints tables of the docs. The parts are the functions on the last line.
"""

from results_min import CHANNEL_LEADS, METHODS, means
from sweeps import beats, by_task, run_parts, sweep


def chat_model() -> None:
    methods = (*METHODS, "chat")
    only = [f"{method}-{form}" for form in ("none", "concat") for method in methods]
    runs = sweep("modern", "modern", only=only, max_rows=100)
    by_task("on SmolLM2", runs, means("none", "concat", methods=methods))
    corrected = {
        "After concatenated demonstrations, direct++ beats direct": lambda r: beats(
            r("direct++-concat"), r("direct-concat")
        )
    }
    by_task("finding on SmolLM2", runs, {**CHANNEL_LEADS, **corrected})


def encoder() -> None:
    names = {
        "cloze-by-perplexity": "by perplexity",
        "cloze-at-random": "at random, two seeds",
        "cloze-ensemble": "all four, as an ensemble",
    }
    runs = sweep("modern", "modern", only=[*names], max_rows=100)
    by_task("template for a text", runs, {n: lambda r, v=v: r(v).mean() for v, n in names.items()})
    findings = {
        "Perplexity beats a random choice of template": lambda r: beats(
            r("cloze-by-perplexity"), r("cloze-at-random")
        ),
        "It beats the ensemble": lambda r: beats(r("cloze-by-perplexity"), r("cloze-ensemble")),
    }
    by_task("finding on ModernBERT", runs, findings)


def small_chat_models() -> None:
    models = [f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "360M")]
    grid = {"task": "sst2,agnews", "calibration": "none,batch", "chat-none.model": models}
    runs = sweep("modern", "modern", grid, only="chat-none", max_rows=100)
    rows = {
        f"`{model}`{suffix}": lambda r, m=model, c=calibration: (
            f"{r(model=m, calibration=c).by_run().mean():.0f}"
        )
        for model in models
        for calibration, suffix in (("none", ""), ("batch", ", `--calibration=batch`"))
    }
    by_task("chat model", runs, rows)


if __name__ == "__main__":
    run_parts(chat_model, encoder, small_chat_models)

"""Prints a task's templates best first, judged on unlabelled texts.

Each line is a score, a tab and a template. Perplexity is better when lower, mutual information
when higher.
"""

import dataclasses

from absl import flags

from promptjax.cli import common
from promptjax.core.progress import bar
from promptjax.data.sampling import sample, sample_texts
from promptjax.errors import PromptjaxError
from promptjax.methods.registry import METHODS, suitable_method, usual_method
from promptjax.pipeline import options


def define_flags(values: flags.FlagValues) -> None:
    common.define_input_flags(values, labels=False, pairs=True)
    common.define_options(values, *common.TASK_OPTIONS)
    help_text = "By perplexity, or by mutual information."
    flags.DEFINE_enum("select", "ppl", ("ppl", "mi"), help_text, values)
    help_text = "Whose prompts and scores to judge. Default: cloze, or the one that suits --model."
    flags.DEFINE_enum("method", None, list(METHODS), help_text, values)
    help_text = f"How many texts to draw. Default: {options.PERPLEXITY_TEXTS} for ppl, "
    help_text += f"{options.FIT_TEXTS} for mi."
    flags.DEFINE_integer("sample", None, help_text, lower_bound=1, flag_values=values)
    common.define_options(values, "special_tokens", *common.MODEL_OPTIONS, "seed")


def run(values: flags.FlagValues) -> None:
    given = common.given_options(values)
    given.setdefault("method", usual_method("masked").name)
    asked = options.Options(**given)
    asked.read_task()
    table = common.open_input(values)
    by_perplexity = values.select == "ppl"
    texts = sample_texts(table, size=max(options.FIT_TEXTS, values.sample or 0), seed=values.seed)
    if not texts:
        raise PromptjaxError(f"{table.name} has no texts to judge the templates on.")
    common.report(table.notes)

    from promptjax.auto.sources import lone_source
    from promptjax.decisions.calibration import normalise
    from promptjax.pipeline.named_fit import mean_perplexities
    from promptjax.pipeline.rules import informations
    from promptjax.pipeline.source import Source, open_model

    if asked.method == options.AUTO:
        source = lone_source(asked, texts, lambda name: open_model(name, asked))
    else:
        source = Source.choose(asked, texts)
    if values.method is None:
        model = source.model
        predicts_words = model.kind != "masked" or "words" in model.heads
        method = usual_method(model.kind) if predicts_words else suitable_method(model)
        source = Source.choose(dataclasses.replace(asked, method=method.name), texts, model=model)
    common.report([f"model: {source.model}", f"devices: {source.model.devices}"])
    size = values.sample or (options.PERPLEXITY_TEXTS if by_perplexity else options.FIT_TEXTS)
    texts = sample(texts, size=size, seed=values.seed)
    if by_perplexity:
        merits = mean_perplexities(source, texts, bars=True)
    else:
        with bar("scoring", len(texts)) as progress:
            scores = source.scorer(texts, progress)
        merits = informations(normalise(scores.raw[:, scores.present]))
    measure = "mean perplexity" if by_perplexity else "mutual information in nats"
    common.say(f"{measure} on {len(texts)} texts, best first:")
    for index in (merits if by_perplexity else -merits).argsort(kind="stable"):
        print(f"{merits[index]:.4f}\t{source.prompts.templates[index]}")

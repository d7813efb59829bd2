"""Gives each text its log-likelihood, token count and perplexity.

Under a masked model these are the pseudo-log-likelihood and the pseudo-perplexity. A text that is
longer than the model reads is scored in overlapping windows.
"""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from absl import flags

from promptjax.cli import common, outputs
from promptjax.core.progress import Progress, bar, part
from promptjax.core.wording import count_rows
from promptjax.data.cells import as_json, as_text
from promptjax.data.formats import xlsx
from promptjax.data.input_file import Row
from promptjax.data.reading import Chunk, Table
from promptjax.data.writing import output_file
from promptjax.errors import PromptjaxError
from promptjax.pipeline.options import VARIANTS
from promptjax.runtime.journal import journal_for
from promptjax.runtime.overlap import overlapped

_COLUMNS = ("log_likelihood", "tokens", "perplexity")
_TOKEN_COLUMNS = ("token_strings", "token_offsets", "token_log_probabilities")
_SETTINGS = ("variant", "special_tokens", "max_length", "per_token")


def define_flags(values: flags.FlagValues) -> None:
    common.define_input_flags(values, labels=False)
    help_text = "The column of what comes before each text; it is read, and not scored."
    flags.DEFINE_string("context_column", None, help_text, values)
    common.define_output_flag(values)
    help_text = "Also write each token, its offsets in the text and its log-probability."
    flags.DEFINE_bool("per_token", False, help_text, values)
    flags.DEFINE_string("model", None, "A hub name or a folder.", values, required=True)
    common.define_options(values, *common.MODEL_OPTIONS[1:])
    help_text = "within_word also masks the rest of a token's word; for masked models."
    flags.DEFINE_enum("variant", "original", VARIANTS, help_text, values)
    common.define_options(values, "special_tokens")


def run(values: flags.FlagValues) -> None:
    table = common.open_input(values, verbatim=values.per_token)
    column = _context_column(table, values.context_column)
    # Reading every context now finds a bad one before the model loads.
    rows = sum(len(_contexts(chunk, column)) for chunk in table.chunks())
    added = _COLUMNS + _TOKEN_COLUMNS * values.per_token
    outputs.check_labels(values, table)
    with (
        journal_for(output_file(values.output)) as journal,
        common.open_results(values, table, journal, rows=rows, added=added) as writer,
    ):
        from promptjax.methods.perplexity import Perplexities, Perplexity
        from promptjax.models.language_model import LanguageModel

        model = LanguageModel(
            values.model,
            revision=values.revision,
            dtype=values.dtype,
            batch_tokens=values.batch_tokens,
            shard=values.shard,
        )
        settings: dict[str, Any] = {name: values[name].value for name in _SETTINGS}
        scorer = Perplexity(model, windows=True, **settings)
        special = "with" if values.special_tokens else "without"
        common.report(model.describe())
        common.say(f"variant: {values.variant}, {special} special tokens")

        def score(chunk: Chunk, progress: Progress) -> Perplexities:
            contexts = _contexts(chunk, column)
            arrays = journal(
                lambda: [model.identity(), settings, scorer.window, contexts],
                lambda *work: scorer(*work, contexts=contexts).arrays(),
                list(map(str, chunk.texts)),
                progress,
            )
            return Perplexities(**arrays)

        empty = shortened = windowed = tokens = log_likelihood = 0
        with bar("scoring", rows) as progress:
            for chunk, scored in overlapped(
                lambda chunk: score(chunk, part(progress, len(chunk.rows) / rows)),
                table.chunks(model.chunk_size(by_token=True)),
                threads=model.devices.feeders,
            ):
                columns: list[Any] = [scored.log_likelihood, scored.tokens, scored.perplexity]
                if values.per_token:
                    columns += scored.by_text(model.tokenizer)
                results = zip(*columns, strict=True)
                records = [dict(zip(added, r, strict=True)) if r[1] else {} for r in results]
                _require_cells_fit(values.output, chunk, records)
                writer.write(chunk.rows, records)
                empty += (scored.tokens == 0).sum()
                shortened += scored.shortened.sum()
                windowed += scored.windowed.sum()
                tokens += scored.tokens.sum()
                log_likelihood += scored.log_likelihood[scored.tokens > 0].sum()
        outputs.check_labels(values, table)

    common.report([count_rows(rows=rows, empty=empty, shortened=shortened, limit=scorer.limit)])
    if windowed:
        common.say(f"rows scored in overlapping windows of {scorer.window} tokens: {windowed}")
    if tokens:
        common.report(
            [f"perplexity: {math.exp(-log_likelihood / tokens):.2f} over {tokens} tokens"]
        )


def _context_column(table: Table, request: str | None) -> str | None:
    """The column of that name, or at that position from 1."""
    if request is None:
        return None
    column = table.column(request, "context_column")
    if column in table.text_columns:
        raise PromptjaxError(
            f"The column {column!r} cannot hold both the contexts and the texts. Name the column "
            "to score with `text_column`."
        )
    return column


def _contexts(chunk: Chunk, column: str | None) -> list[str]:
    cells = [None if column is None else row.get(column) for row in chunk.rows]
    for index, cell in enumerate(cells):
        if isinstance(cell, dict | list):
            raise PromptjaxError(
                f"{chunk.place(index)}: {column!r} is nested, not a text. `context_column` sets "
                "another."
            )
    return list(map(as_text, cells))


def _require_cells_fit(output: str | None, chunk: Chunk, records: Sequence[Row]) -> None:
    """Excel would cut a long text's list of tokens short."""
    if Path(output or "").suffix.lower() == ".xlsx":
        cells = ({name: as_json(value) for name, value in each.items()} for each in records)
        xlsx.check_fits((chunk.place(index), row) for index, row in enumerate(cells))

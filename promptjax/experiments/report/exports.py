"""The tables in Markdown and LaTeX, and the numbers behind them in CSV."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from tabulate import LATEX_ESCAPE_RULES, tabulate

from promptjax.experiments import naming
from promptjax.experiments.report import tables
from promptjax.experiments.report.results import Study
from promptjax.experiments.report.tables import Table

_LATEX = str.maketrans(
    LATEX_ESCAPE_RULES
    | {"±": r"$\pm$", "†": r"\dag{}", "–": "--", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
)


def markdown(studies: Sequence[tuple[str, Sequence[Table]]]) -> str:
    def escape(text: str) -> str:
        return re.sub(
            r"[\\`|<&]|\*(?! |$)|\](?=\()|(?<![^\W_])_", r"\\\g<0>", " ".join(text.split())
        )

    blocks = []
    for title, own in studies:
        blocks.append(f"# {escape(title)}")
        for table in own:
            body = _set(table, "pipe", escape, quote="*{}*")
            blocks += [f"## {escape(table.title)}", body, escape(table.caption)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def latex(studies: Sequence[tuple[str, Sequence[Table]]]) -> str:
    def escape(text: str) -> str:
        return " ".join(text.split()).translate(_LATEX)

    blocks = ["% Needs booktabs, and for Chinese text xeCJK or the like."]
    for title, own in studies:
        for table in own:
            body = _set(table, "latex_raw", escape, quote=r"\textit{{{}}}")
            for rule in ("top", "mid", "bottom"):
                body = body.replace(r"\hline", rf"\{rule}rule", 1)
            caption = escape(f"{title}. {table.title}. {table.caption}")
            blocks.append(
                f"\\begin{{table}}\n\\centering\n{body}\n\\caption{{{caption}}}\n\\end{{table}}"
            )
    return "\n\n".join(blocks) + "\n"


def _set(table: Table, style: str, escape: Any, *, quote: str) -> str:
    lines = [
        [
            quote.format(escape(cell)) if line.quoted and cell else escape(cell)
            for cell in line.cells
        ]
        for line in table.lines
    ]
    sides = ["left" if n < table.names else "right" for n in range(len(table.header))]
    header = list(map(escape, table.header))
    return tabulate(lines, header, style, disable_numparse=True, colalign=sides if lines else None)


def summaries(study: Study) -> Iterator[dict[str, Any]]:
    for (row, task), runs in study.runs.items():
        for metric in study.metrics:
            if summary := study.summary(row, task, metric):
                published = study.published(row, metric)
                yield {
                    "model": row.model,
                    "row": row.name,
                    "task": task,
                    "metric": metric,
                    "mean": summary.mean,
                    "standard_deviation": summary.spread,
                    "worst": summary.worst,
                    "runs": len(summary.runs),
                    "missing_runs": study.lacks(row, task),
                    "texts": len(runs[0].result.arrays["rows"]),
                    "published": "; ".join(f"{s}: {f[task]}" for s, f in published if task in f),
                }


def differences(study: Study) -> Iterator[dict[str, Any]]:
    for each in study.differences:
        rows = {"first": study.label(each.first), "second": study.label(each.second)}
        yield each._asdict() | rows | {"metric": study.metrics[0]}


def cells(study: Study) -> Iterator[dict[str, Any]]:
    for run in study.all_runs():
        entry = run.entry
        figures = {metric: np.nanmean(values) for metric, values in run.values.items()}
        if "accuracy" in figures:
            figures["macro_f1"] = 100 * tables.evaluate(run).macro_f1
        facts = {name: entry[name] for name in ("key", "model", "revision", "labels_used")}
        settings = {f"config.{name}": value for name, value in entry["settings"].items()}
        yield {"row": naming.row_name(entry), **figures, **facts, **settings}


def as_csv(records: Iterable[dict[str, Any]]) -> str:
    """With the mark that makes Excel read Chinese."""
    records, stream = list(records), io.StringIO()
    writer = csv.DictWriter(stream, list(dict.fromkeys(key for each in records for key in each)))
    writer.writeheader()
    writer.writerows(records)
    return "\ufeff" + stream.getvalue()

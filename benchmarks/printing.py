"""Prints figures as Markdown tables, under the names that the docs' tables have.

`tables.py` copies a printed cell to the docs' cell with the same row, column and top left corner.
"""

import numbers

_TASK_NAMES = {
    "tweet_emotion": "emotion in tweets",
    "tweet_offensive": "offensive tweets",
    "sms_spam": "SMS spam",
    "issues": "issue reports",
    "topics_de": "German topics",
    "sentiment_es": "Spanish sentiment",
    "tnews_zh": "Chinese news titles",
}


def header(corner: str, *columns: str) -> None:
    print(f"\n| {' | '.join([corner, *columns])} |\n|---|{'--:|' * len(columns)}", flush=True)


def show(name: str, *cells: float | str) -> None:
    """A row. A number is a share, and is printed as a percentage."""
    texts = (f"{100 * cell:.1f}" if isinstance(cell, numbers.Real) else cell for cell in cells)
    print(
        f"| {_TASK_NAMES.get(name, name)} | {' | '.join(texts)} |".replace("| -", "| −"), flush=True
    )


def significant(number: float, digits: int) -> str:
    """Rounded to so many significant digits, and written out: 4,800 or 0.003."""
    rounded = float(f"{number:.{digits}g}")
    return f"{rounded:,.12f}".rstrip("0").rstrip(".")

"""Lets the host tokenise, read and write some chunks while an accelerator scores another."""

import collections
import itertools
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def overlapped(
    work: Callable[[Item], Result], items: Iterable[Item], *, threads: int
) -> Iterator[tuple[Item, Result]]:
    """Each item with its result, in order. So many `threads` work ahead of the caller."""
    remaining = iter(items)
    # The first is done alone, since it loads and compiles what the others need too.
    for item in itertools.islice(remaining, 1 if threads else None):
        yield item, work(item)
    if not threads:
        return
    started: collections.deque[tuple[Item, Future[Result]]] = collections.deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for item in remaining:
            started.append((item, pool.submit(work, item)))
            if len(started) > threads:
                oldest, future = started.popleft()
                yield oldest, future.result()
        for item, future in started:
            yield item, future.result()
    finally:
        pool.shutdown(cancel_futures=True)

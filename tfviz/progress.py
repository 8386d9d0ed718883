"""A progress bar on standard error, for work that takes more than a moment."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Progress = Callable[[str, int, int], None]
"""Told what is starting, how many steps are done, and how many there are."""


@contextmanager
def progress_bar(is_long: bool = True) -> Iterator[Progress]:
    """Yields a callback that draws a progress bar in a terminal or a notebook, but not in a log."""
    if not is_long or not (sys.stderr.isatty() or "ipykernel" in sys.modules):
        yield lambda what, done, total: None
        return
    from tqdm import tqdm

    with tqdm(file=sys.stderr, leave=False, bar_format="{bar:20} {desc}") as bar:

        def progress(what: str, done: int, total: int) -> None:
            bar.n, bar.total = done, total
            bar.set_description_str(what)

        yield progress

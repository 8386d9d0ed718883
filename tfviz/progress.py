"""A progress bar for work that takes more than a moment."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

Progress = Callable[[str, int, int], None]
"""A function that is told what is starting, how many steps are done, and how many there are."""

_FORMAT = "{bar:20} {desc}"


def no_progress(what: str, done: int, total: int) -> None:
    """Takes the place of a `Progress` where nobody watches."""


def progress_bar(is_long: bool = True) -> AbstractContextManager[Progress]:
    """Returns a context whose callback draws a progress bar in a terminal or a notebook, but not in a log."""
    if is_long and _is_in_kernel():
        return _in_notebook()
    return _in_terminal() if is_long and sys.stderr.isatty() else nullcontext(no_progress)


def _is_in_kernel() -> bool:
    return "ipykernel" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")


@contextmanager
def _in_terminal() -> Iterator[Progress]:
    from tqdm import tqdm

    with tqdm(file=sys.stderr, leave=False, bar_format=_FORMAT) as bar:

        def progress(what: str, done: int, total: int) -> None:
            bar.n, bar.total = done, total
            bar.set_description_str(what)

        yield progress


@contextmanager
def _in_notebook() -> Iterator[Progress]:
    """Draws the bar as a display, since an erased line of standard error would stay as an empty strip."""
    from IPython.display import DisplayHandle
    from tqdm import tqdm

    handle = DisplayHandle()
    handle.display({}, raw=True)

    def progress(what: str, done: int, total: int) -> None:
        bar = tqdm.format_meter(done, total, 0, prefix=what, bar_format=_FORMAT)
        handle.update({"text/plain": bar}, raw=True)

    try:
        yield progress
    finally:
        handle.update({}, raw=True)

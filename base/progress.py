"""Shows on a terminal what a long compile is doing."""

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterator

Progress = Callable[[str], object]
"""It is told of each stage."""
_QUIET, _TICK = 2.0, 0.5  # Seconds before anything is shown, and between updates.
_CLEAR = "\r\033[K"


@contextlib.contextmanager
def on_the_terminal() -> Iterator[Progress]:
    """One line of standard error, which is cleared at the end. Nothing, if that is no terminal."""
    stream, stages, start, has_ended = sys.stderr, ["compiling"], time.monotonic(), threading.Event()
    if stream is None or not stream.isatty():
        yield stages.append
        return

    def show() -> None:
        if has_ended.wait(_QUIET):
            return
        while True:
            print(f"{_CLEAR}{stages[-1]}... ({time.monotonic() - start:.0f} s)", end="", file=stream, flush=True)
            if has_ended.wait(_TICK):
                return print(_CLEAR, end="", file=stream, flush=True)

    (thread := threading.Thread(target=show, daemon=True)).start()
    try:
        yield stages.append
    finally:
        has_ended.set()
        thread.join()

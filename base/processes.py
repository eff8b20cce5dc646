"""Runs our own functions in other processes, so that the libraries which they load end with them."""

from __future__ import annotations

import contextlib
import gc
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from typing import IO, Literal

from .errors import BufplanError, collecting, reason_of, report
from .progress import Progress

_Kind = Literal["stage", "diagnostic", "error", "result"]
_MOST_UNCOLLECTED = 200_000  # Objects. Nearly all that a helper makes lasts, so to collect often only takes time.
_START = f"""
import sys
sys.path[:] = sys.argv[3:]
from {__name__} import _serve
_serve(sys.argv[1], int(sys.argv[2]))
"""


class Helper:
    """A process that imports a module and runs any `warm_up` of it at once, and then calls its functions.

    It ends with its `with`, or with us."""

    def __init__(self, module: str, who: str, place: str) -> None:
        """Should it die, the error calls it `who`."""
        self._who, self._place = who, place
        ours, theirs = os.pipe()
        self._answers = open(ours, "rb")  # noqa: SIM115
        command = [sys.executable, "-c", _START, module, str(theirs), *map(os.fspath, sys.path)]
        try:
            self._child = subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[theirs])
        except OSError as error:
            self._answers.close()
            raise BufplanError(f"cannot start {who}: {error.strerror}", place) from None
        finally:
            os.close(theirs)

    def __enter__(self) -> Helper:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._child.kill()
        with contextlib.suppress(BrokenPipeError), self._child:  # That closes its input, and waits.
            pass
        self._answers.close()

    def call(self, function: str, *arguments: object, progress: Progress | None = None) -> object:
        """With `progress`, the function gets one as its last argument. Its diagnostics and errors come out here."""
        return self.start(function, *arguments, progress=progress)()

    def start(self, function: str, *arguments: object, progress: Progress | None = None) -> Callable[[], object]:
        """Like `call`, but what it returns waits for the result. Ask for the results in the order of the calls."""
        assert self._child.stdin is not None
        with contextlib.suppress(BrokenPipeError):  # It has died, as its status will tell.
            _send(self._child.stdin, (function, arguments, progress is not None))
        return cache(partial(self._result, progress))

    def _result(self, progress: Progress | None) -> object:
        while True:
            kind, content = self._answer()
            if kind == "result":
                return content
            if kind == "error":
                raise content
            (progress if kind == "stage" and progress else report)(content)

    def _answer(self) -> tuple:
        try:
            return pickle.loads(pickle.load(self._answers))
        except (EOFError, pickle.UnpicklingError):
            status = self._child.wait()
            cause = signal.strsignal(-status) if status < 0 else f"status {status}"
            raise BufplanError(f"{self._who} crashed ({cause})", self._place) from None


def _send(stream: IO[bytes], message: object) -> None:
    """As bytes, so that to receive it imports nothing."""
    pickle.dump(pickle.dumps(message, pickle.HIGHEST_PROTOCOL), stream)
    stream.flush()


def _listen(calls: queue.SimpleQueue[bytes]) -> None:
    """Its own thread notices the parent's end also in the middle of a call."""
    with open(0, "rb") as parent, contextlib.suppress(EOFError, pickle.UnpicklingError):
        while True:
            calls.put(pickle.load(parent))
    os._exit(1)


def _serve(name: str, descriptor: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the parent too, which decides.
    calls = queue.SimpleQueue[bytes]()
    threading.Thread(target=_listen, args=[calls], daemon=True).start()
    gc.set_threshold(_MOST_UNCOLLECTED)
    module = import_module(name)
    getattr(module, "warm_up", tuple)()
    with open(descriptor, "wb") as answers, collecting() as diagnostics:

        def say(kind: _Kind, content: object) -> None:
            sys.stdout.flush()
            while diagnostics:
                _send(answers, ("diagnostic", diagnostics.pop(0)))
            _send(answers, (kind, content))

        while True:
            function, arguments, has_progress = pickle.loads(calls.get())
            progress = [lambda stage: say("stage", stage)] * has_progress
            try:
                say("result", getattr(module, function)(*arguments, *progress))
            except BufplanError as error:
                say("error", error)
            except Exception as error:
                say("error", BufplanError(f"{name}.{function} failed: {type(error).__name__}: {reason_of(error)}"))

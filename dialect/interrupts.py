"""Lets Ctrl-C and `SystemExit` come through as themselves.

MLIR calls back into Python, for a walk or a pass, and so does compiled code that prints. What is raised in such a
callback comes out as another exception, or not at all. So it is noted where it is raised, and raised again outside.
"""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import partial
from types import FrameType

_noted: ContextVar[list[BaseException] | None] = ContextVar("interrupts", default=None)


def note_interrupt(error: BaseException) -> None:
    if (noted := _noted.get()) is not None:
        noted.append(error)


def _handle(handler: Callable[[int, FrameType | None], object], number: int, frame: FrameType | None) -> None:
    try:
        handler(number, frame)
    except BaseException as error:
        note_interrupt(error)
        raise


@contextlib.contextmanager
def _noting_signals() -> Iterator[None]:
    """Only the main thread runs their handlers."""
    numbers = signal.valid_signals() if threading.current_thread() is threading.main_thread() else ()
    handlers = {number: handler for number in numbers if callable(handler := signal.getsignal(number))}
    wrappers = {number: partial(_handle, handler) for number, handler in handlers.items()}
    try:
        for number, wrapper in wrappers.items():
            signal.signal(number, wrapper)
        yield
    finally:
        for number in (number for number, wrapper in wrappers.items() if signal.getsignal(number) is wrapper):
            signal.signal(number, handlers[number])


@contextlib.contextmanager
def passing_interrupts() -> Iterator[None]:
    """Ends with the first exception that a signal's handler has raised meanwhile, or that has been noted."""
    outer = _noted.get()
    noted = [] if outer is None else outer
    token = _noted.set(noted)
    try:
        with _noting_signals() if outer is None else contextlib.nullcontext():
            yield
    finally:
        _noted.reset(token)
        if noted:
            raise noted[0] from None

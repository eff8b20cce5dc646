"""Lets Ctrl-C and `SystemExit` come through as themselves.

MLIR calls back into Python, for a walk or a pass, and so does compiled code that prints. What is raised in such a
callback comes out as another exception, or not at all. So it is noted where it is raised, and raised again outside.
"""

import contextlib
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import partial
from types import FrameType

_Handler = Callable[[int, FrameType | None], object]
_noted: ContextVar[list[BaseException] | None] = ContextVar("interrupts", default=None)


def note_interrupt(error: BaseException) -> None:
    if (noted := _noted.get()) is not None:
        noted.append(error)


def _open_imports(frame: FrameType | None) -> int:
    return sum(own.f_code.co_name == "_find_and_load" for own, _ in traceback.walk_stack(frame))


def _handle(handler: _Handler, imports: int, number: int, frame: FrameType | None) -> None:
    """An import that has begun since is left to end. MLIR cannot load a dialect's module again after half of it."""
    try:
        handler(number, frame)
    except BaseException as error:
        note_interrupt(error)
        if _open_imports(frame) <= imports:
            raise


@contextlib.contextmanager
def _noting_signals() -> Iterator[None]:
    """Only the main thread runs their handlers."""
    numbers = signal.valid_signals() if threading.current_thread() is threading.main_thread() else ()
    handlers = {number: handler for number in numbers if callable(handler := signal.getsignal(number))}
    imports = _open_imports(sys._getframe())
    wrappers = {number: partial(_handle, handler, imports) for number, handler in handlers.items()}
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

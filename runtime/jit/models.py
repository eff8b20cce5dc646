"""From the cache or the compiler to functions in this process."""

import contextlib
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import BinaryIO

from ...base.calls import Flatteners
from ...base.errors import BufplanError
from ..cache.entries import Made, Wanted, cached, renamed
from ..host.container import Container
from ..host.function import JitFunction
from ..host.loader import instantiate
from ..host.model import CompiledModel


def _in_a_temporary_file(made: Made) -> BinaryIO:
    """It has no name, so nobody can change it under a call."""
    try:
        with contextlib.ExitStack() as stack:
            file = stack.enter_context(tempfile.TemporaryFile())
            file.writelines(made.payload())
            file.flush()
            stack.pop_all()
            return file
    except OSError as error:
        message = f"cannot write the weights: {error.strerror}; TMPDIR names the folder for them"
        raise BufplanError(message, tempfile.tempdir) from None


def functions_of(
    wanted: Callable[[], Wanted] | None, make: Callable[[], Made], name: str, flatteners: Flatteners | None = None
) -> dict[str, JitFunction]:
    """`name` is that of the program."""
    found = cached(wanted, make)
    if isinstance(found, Container):
        model = CompiledModel.of(found.facts)
        description = model.description.with_places(partial(renamed, old=found.facts["cache"]["name"], new=name))
        with found.file as file:
            return instantiate(replace(model, description=description), file, file, flatteners)
    with _in_a_temporary_file(found) if found.size else contextlib.nullcontext() as own:
        return instantiate(CompiledModel.of(found.facts()), own, own, flatteners)

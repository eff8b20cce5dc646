"""What a pass is, and the registry of passes."""

import pkgutil
from collections.abc import Callable
from dataclasses import Field, field, fields, is_dataclass
from functools import cache
from importlib import import_module
from typing import Any, TypeVar

from ..analysis.program import Function, Program
from ..dialect.bindings import ir_of, module_of
from ..dialect.errors import BufplanError, diagnostics_of
from ..dialect.handles import Operation, PassManager

_REGISTRY: dict[str, type] = {}
_Class = TypeVar("_Class", bound=type)


class Pass:
    """A subclass's docstring is its help. One with options is a frozen dataclass, and they are its fields.

    Override `run_on_function`, and call `function.changed()` after changing the IR; or override `run`.
    """

    def run(self, program: Program) -> None:
        for function in program.functions:
            self.run_on_function(function)

    def run_on_function(self, function: Function) -> None:
        raise NotImplementedError


def register_pass(name: str) -> Callable[[_Class], _Class]:
    """A class decorator that makes a pass available in pipelines, and as a flag of `bufplan-opt`."""

    def register(cls: _Class) -> _Class:
        _REGISTRY[name] = cls
        return cls

    return register


@cache
def _import_passes() -> None:
    for module in pkgutil.walk_packages(import_module(__package__).__path__, f"{__package__}."):
        import_module(module.name)


def registered_passes() -> dict[str, type]:
    _import_passes()
    return dict(sorted(_REGISTRY.items()))


def options_of(cls: type) -> dict[str, Field]:
    """By the names that they have in a pipeline."""
    return {entry.name.replace("_", "-"): entry for entry in fields(cls)} if is_dataclass(cls) else {}


def option(default: object, help: str) -> Any:
    return field(default=default, metadata={"help": help})


def diagnostic_error(error: Exception) -> BufplanError:
    """The diagnostics of an `MLIRError`, as our own exception."""
    if upstream := getattr(error, "error_diagnostics", ()):
        first, *others = (found for diagnostic in upstream for found in diagnostics_of(diagnostic))
        return BufplanError(first.message, upstream[0].location, others)
    return BufplanError(str(error))


def run_upstream(program: Program, pipeline: str) -> None:
    """Runs upstream passes from inside one of ours."""
    root = program.root
    try:
        manager = module_of(root, "passmanager").PassManager.parse(f"{root.name}({pipeline})", root.context)
    except ValueError as error:
        raise BufplanError(f"these MLIR bindings cannot run '{pipeline}': {error}".strip(), root.location) from None
    run_manager(manager, root)
    program.changed()


def run_manager(manager: PassManager, op: Operation) -> None:
    try:
        manager.run(op)
    except ir_of(op).MLIRError as error:
        raise diagnostic_error(error) from None

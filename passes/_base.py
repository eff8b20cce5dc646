"""What a pass is, and the registry of passes."""

import pkgutil
from collections.abc import Callable
from dataclasses import Field, dataclass, field, fields, is_dataclass
from functools import cache
from importlib import import_module
from typing import Any, ClassVar, TypeVar

from ..analysis.flow.program import Function, Program
from ..base.errors import BufplanError
from ..base.extensions import note_extension
from ..dialect.bindings import ir_of, module_of
from ..dialect.diagnostics import diagnostic_error
from ..dialect.handles import Operation, PassManager
from ..planning.machine import Core, Machine

_REGISTRY: dict[str, type] = {}
_Class = TypeVar("_Class", bound=type)


class Pass:
    """A subclass's docstring is its help. One with options is a frozen dataclass, and they are its fields.

    Override `run_on_function`, and call `function.changed()` after changing the IR; or override `run`.
    """

    pass_name: ClassVar[str]

    def run(self, program: Program) -> None:
        for function in program.functions:
            self.run_on_function(function)

    def run_on_function(self, function: Function) -> None:
        raise NotImplementedError


def register_pass(name: str) -> Callable[[_Class], _Class]:
    """A class decorator that makes a pass available in pipelines, and as a flag of `bufplan-opt`."""

    def register(cls: _Class) -> _Class:
        _REGISTRY[name] = cls
        if not cls.__module__.startswith("bufplan."):
            note_extension(f"pass {name}")
        cls.pass_name = name  # type: ignore[attr-defined]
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


@dataclass(frozen=True)
class ForMachine:
    """The options of a pass or a pipeline whose choices follow the target's costs."""

    vector_bits: int = option(256, "the width of the target's vector registers")
    core: Core = option("application", "the kind of core: from `baseline` on, they are microcontrollers")

    @property
    def machine(self) -> Machine:
        return Machine.of(self.core, self.vector_bits)

"""How `bufplan-opt` prints the IR: at the end, and between passes."""

import argparse
import io
import sys
from dataclasses import dataclass

from ..analysis.flow.program import Program
from ..base.errors import BufplanError
from ..dialect.bindings import ir_of
from ..dialect.handles import Operation, PassManager
from ..passes._base import Pass
from ..pipelines.manager import Watchers
from ._common import Parser

_SWITCHES = {
    "--mlir-print-op-generic": "print the generic form",
    "--mlir-print-debuginfo": "print locations",
    "--mlir-pretty-debuginfo": "print them for people, and not for the parser",
    "--mlir-print-local-scope": "print attributes and types in place, without aliases",
    "--mlir-print-skip-regions": "leave out the regions of the top op",
    "--mlir-use-nameloc-as-prefix": "name values after their locations",
    "--mlir-print-ir-before-all": "print the IR before each pass",
    "--mlir-print-ir-after-all": "print the IR after each pass",
    "--mlir-print-ir-after-change": "but only if the pass changed it",
    "--mlir-print-ir-after-failure": "print the IR after a pass that fails",
    "--mlir-print-ir-module-scope": "print the whole module then, and not just the pass's op",
    "--emit-bytecode": "write bytecode",
}


def add_printing_options(parser: Parser) -> None:
    for flag, text in _SWITCHES.items():
        parser.switch(flag, text)
    for when in ("before", "after"):
        parser.repeated(f"--mlir-print-ir-{when}", "PASSES", f"print the IR {when} these passes, parted by commas")
    parser.option("--mlir-print-ir-tree-dir", "DIR", "write what --mlir-print-ir-*-all prints into files under DIR")
    parser.option("--mlir-elide-elementsattrs-if-larger", "N", "leave out constants of more elements", type=int)
    parser.option("--mlir-elide-resource-strings-if-larger", "N", "leave out resources of more characters", type=int)
    parser.option("--emit-bytecode-version", "N", "the version of the bytecode; by default the latest", type=int)


@dataclass
class _Dump(Pass):
    title: str
    printing: "Printing"

    def run(self, program: Program) -> None:
        text = self.printing.text(program.root).decode(errors="replace")
        print(f"// -----// IR Dump {self.title} //----- //", text, sep="\n", file=sys.stderr)


class Printing:
    def __init__(self, options: argparse.Namespace) -> None:
        self._options = options
        self._style = {
            "enable_debug_info": options.mlir_print_debuginfo,
            "print_generic_op_form": options.mlir_print_op_generic,
            "large_elements_limit": options.mlir_elide_elementsattrs_if_larger,
            "large_resource_limit": options.mlir_elide_resource_strings_if_larger,
        }

    @property
    def watches_all(self) -> bool:
        options = self._options
        return (
            options.mlir_print_ir_before_all or options.mlir_print_ir_after_all or options.mlir_print_ir_after_failure
        )

    @property
    def watchers(self) -> Watchers:
        lists = {"before": self._options.mlir_print_ir_before, "after": self._options.mlir_print_ir_after}
        keys = ((when, name) for when, given in lists.items() for names in given for name in names.split(","))
        return {(when, name): _Dump(f"{when.title()} {name} ({name})", self) for when, name in keys}

    def enable(self, manager: PassManager) -> None:
        options = self._options
        on_failure = options.mlir_print_ir_after_failure and not options.mlir_print_ir_after_all
        if self.watches_all:
            manager.enable_ir_printing(
                print_before_all=options.mlir_print_ir_before_all,
                print_after_all=options.mlir_print_ir_after_all or on_failure,
                print_module_scope=options.mlir_print_ir_module_scope,
                print_after_change=options.mlir_print_ir_after_change and not on_failure,
                print_after_failure=on_failure,
                tree_printing_dir_path=options.mlir_print_ir_tree_dir,
                **self._style,
            )

    def text(self, op: Operation) -> bytes:
        text = op.get_asm(
            binary=True,
            use_local_scope=self._options.mlir_print_local_scope,
            pretty_debug_info=self._options.mlir_pretty_debuginfo,
            skip_regions=self._options.mlir_print_skip_regions,
            use_name_loc_as_prefix=self._options.mlir_use_nameloc_as_prefix,
            **self._style,
        )
        return text.rstrip(b"\n") + b"\n"

    def output(self, op: Operation) -> bytes:
        version = self._options.emit_bytecode_version
        if not self._options.emit_bytecode:
            if version is not None:
                raise BufplanError("--emit-bytecode-version needs --emit-bytecode")
            return self.text(op)
        try:
            op.write_bytecode(stream := io.BytesIO(), version)
        except (ValueError, ir_of(op).MLIRError):
            raise BufplanError(f"cannot write bytecode of version {version}") from None
        return stream.getvalue()

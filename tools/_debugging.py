"""The flags of `mlir-opt` that tell what it has and what it runs, or that keep a failure to be run again."""

import argparse
import contextlib
import io
import re
import sys
from collections.abc import Iterator

from ..base.errors import BufplanError, unescaped
from ..dialect.bindings import ir_of
from ..dialect.handles import Context, Module
from ..importers.source import new_context, parse
from ..pipelines.manager import spelled_out
from ._common import Parser, write_outputs

_REPRODUCER = re.compile(
    rb'\{-#\s*external_resources: \{\s*mlir_reproducer: \{\s*pipeline: "((?:[^"\\]|\\.)*)".*?#-\}', re.DOTALL
)
_DIALECTS = """
acc affine amdgpu amx arith arm_neon arm_sme arm_sve async bufferization bufplan builtin cf complex dlti emitc func gpu
index irdl linalg llvm math memref ml_program mpi nvgpu nvvm omp pdl pdl_interp ptr quant rocdl scf shape shard smt
sparse_tensor spirv tensor tosa transform ub vector wasmssa x86vector xegpu xevm
""".split()
"""The bindings can be asked for a dialect, but cannot list theirs."""


def add_debugging_options(parser: Parser) -> None:
    parser.switch("--list-passes", "print our passes and their options; the bindings cannot list upstream's")
    parser.switch("--show-dialects", "print the dialects that are registered")
    parser.switch("--dump-pass-pipeline", "print the passes that will run, with ours spelled out")
    parser.switch("--verify-roundtrip", "check that the input, printed or as bytecode, is read back the same")
    parser.option("--mlir-pass-pipeline-crash-reproducer", "FILE", "if a pass fails, write the input and the pipeline")
    parser.switch("--run-reproducer", "run the pipeline that such a file holds")


def dialects() -> list[str]:
    context = new_context()

    def is_registered(name: str) -> bool:
        with contextlib.suppress(ValueError):
            return context.get_dialect_descriptor(name) is not None
        return False

    return [*filter(is_registered, _DIALECTS)]


def dump_pipeline(pipeline: str) -> None:
    passes = spelled_out(pipeline)
    print(f"Pass Manager with {len(passes)} passes:", *passes, sep="\n  ", file=sys.stderr)


def verify_roundtrip(module: Module, context: Context) -> None:
    op, style = module.operation, {"binary": True, "print_generic_op_form": True}
    op.write_bytecode(stream := io.BytesIO(), None)
    for form, data in {"text": op.get_asm(binary=True), "bytecode": stream.getvalue()}.items():
        again = parse(data, f"<{form}>", new_context(context.allow_unregistered_dialects))
        if again.operation.get_asm(**style) != op.get_asm(**style):
            raise BufplanError(f"as {form}, this is not read back the same", op.location)


def split_reproducer(text: bytes) -> tuple[bytes, str | None]:
    """The text without the resource that holds a pipeline, which the parser would warn of; and that pipeline."""
    if (found := _REPRODUCER.search(text)) is None:
        return text, None
    return text[: found.start()] + text[found.end() :], unescaped(found[1].decode(errors="replace"))


@contextlib.contextmanager
def keeping_a_reproducer(module: Module, pipeline: str, options: argparse.Namespace) -> Iterator[None]:
    path = options.mlir_pass_pipeline_crash_reproducer
    text = module.operation.get_asm(binary=True, enable_debug_info=True) if path else b""
    try:
        yield
    except BufplanError:
        if path:
            whole = pipeline if pipeline.startswith("builtin.module(") else f"builtin.module({pipeline})"
            quoted = ir_of(module.operation).StringAttr.get(whole, module.context)
            resource = f"{{-# external_resources: {{ mlir_reproducer: {{ pipeline: {quoted} }} }} #-}}\n"
            write_outputs({path: [text, b"\n", resource.encode()]})
        raise

"""Runs a pipeline inside another project's bindings: `python host.py HOST PIPELINE < in > out`, in generic form."""

import sys
from importlib import import_module

from bufplan.pipelines import add_passes

host, pipeline = sys.argv[1:]
ir, passmanager = import_module(f"{host}.ir"), import_module(f"{host}.passmanager")
context = import_module("jax.interpreters.mlir").make_ir_context() if host == "jaxlib.mlir" else ir.Context()
context.allow_unregistered_dialects = host == "jaxlib.mlir"
with context:
    module = ir.Module.parse(sys.stdin.read())
    manager = passmanager.PassManager("builtin.module")
    add_passes(manager, pipeline)
    manager.run(module.operation)
    print(module.operation.get_asm(print_generic_op_form=True))
assert "mlir" not in sys.modules

"""The most multiply-adds of floats that one core of this machine does in a second, and those that a model needs."""

import ctypes
import math
import time

import llvmlite.binding as llvm
import onnx

from bufplan.runtime.llvm.target import Target

_CHAINS, _TRIPS, _TRIES = 12, 10_000_000, 10


def _bare_loop(vector):
    """Independent sums, which stay in registers."""
    chains = range(_CHAINS)
    sums = "".join(f"%sum{i} = phi {vector} [%first{i}, %entry], [%next{i}, %loop]\n" for i in chains)
    steps = "".join(
        f"%next{i} = call {vector} @llvm.fmuladd({vector} %x, {vector} %x, {vector} %sum{i})\n" for i in chains
    )
    return f"""define void @loop(ptr %place, i64 %trips) {{
        entry:
          %x = load {vector}, ptr %place, align 4
          {"".join(f"%first{i} = load volatile {vector}, ptr %place, align 4 " for i in chains)}
          br label %loop
        loop:
          %trip = phi i64 [1, %entry], [%next, %loop]
          {sums}{steps}
          %next = add i64 %trip, 1
          %again = icmp ult i64 %trip, %trips
          br i1 %again, label %loop, label %done
        done:
          {"".join(f"store volatile {vector} %next{i}, ptr %place, align 4 " for i in chains)}
          ret void
        }}"""


def of_the_core():
    target = Target.host()
    lanes = target.vector_bits // 32
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(_bare_loop(f"<{lanes} x float>")), target.machine())
    engine.finalize_object()
    loop = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)(engine.get_function_address("loop"))
    times = []
    for _ in range(_TRIES):
        start = time.perf_counter()
        loop((ctypes.c_float * lanes)(), _TRIPS)
        times.append(time.perf_counter() - start)
    return _CHAINS * _TRIPS * lanes / min(times)


def needed_by(path, inputs):
    """Those of the products and convolutions in an ONNX file of floats."""
    from onnxruntime.tools.symbolic_shape_infer import SymbolicShapeInference

    model = onnx.load(path)
    del model.graph.value_info[:]
    for given in model.graph.input:
        for dimension, size in zip(given.type.tensor_type.shape.dim, inputs[given.name].shape):
            dimension.dim_value = size
    graph = SymbolicShapeInference.infer_shapes(model).graph
    values = (*graph.input, *graph.value_info, *graph.output)
    shapes = {value.name: [d.dim_value for d in value.type.tensor_type.shape.dim] for value in values}
    shapes |= {tensor.name: [*tensor.dims] for tensor in graph.initializer}

    def terms(node):
        return math.prod(shapes[node.input[1]][1:]) if node.op_type == "Conv" else shapes[node.input[0]][-1]

    products = (node for node in graph.node if node.op_type in ("Conv", "MatMul", "Gemm"))
    return sum(math.prod(shapes[node.output[0]]) * terms(node) for node in products)

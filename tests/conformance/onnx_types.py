"""Each op of the ONNX standard in the other dtypes that it takes, and on edge values, against onnxruntime."""

import contextlib
import copy
from collections import defaultdict
from functools import cache

import numpy as np
import onnx
from onnx.numpy_helper import from_array
from onnx.reference import ReferenceEvaluator

from bufplan.runtime import BufplanError, jit

from .onnx_nodes import by_onnxruntime, cases, refusal
from .verdicts import TOLERANCES, Row, as_infinite, as_tuple, difference, first_line, joint_tolerance, with_edges

DTYPES = "float32 float16 uint8 int8 int32 int64 uint32 uint64 float64 bool".split()
CASES = 2  # Of each op's node tests: the first, and the last.
SPLATS = 4  # Calls on constants, for each kind of values.


@cache
def _by_op():
    found = defaultdict(list)
    for case in cases().values():
        fixed = case.with_initializers()
        if len(case.model.graph.node) == 1 and case.inputs and case.inputs[0].size > 1:
            keeps_data = fixed and fixed.model.graph.input[:1] == case.model.graph.input[:1]
            found[case.model.graph.node[0].op_type].append(fixed if keeps_data else case)
    return {op: own[:: max(len(own) - 1, 1)][:CASES] for op, own in sorted(found.items())}


def names():
    return list(_by_op())


def _retyped(case, dtype):
    """The model and the inputs, with the operands that have the first one's type parameter in another dtype."""
    model, element = onnx.ModelProto(), onnx.helper.np_dtype_to_tensor_dtype(dtype)
    model.CopyFrom(case.model)
    node, graph = model.graph.node[0], model.graph
    version = next(entry.version for entry in model.opset_import if entry.domain == node.domain)
    formal = [given.type_str for given in onnx.defs.get_schema(node.op_type, version, node.domain).inputs]
    alike = {name for i, name in enumerate(node.input) if formal[min(i, len(formal) - 1)] == formal[0]}
    factor = 5 if dtype.kind in "iu" and case.inputs[0].dtype.kind == "f" else 1
    for tensor in (tensor for tensor in graph.initializer if tensor.name in alike):
        array = onnx.numpy_helper.to_array(tensor)
        tensor.CopyFrom(from_array((abs(array) if dtype.kind == "u" else array).astype(dtype), tensor.name))
    for given in (given for given in graph.input if given.name in alike):
        given.type.tensor_type.elem_type = element
    for result in graph.output:
        result.type.tensor_type.ClearField("elem_type")
    inputs = [(x * factor).astype(dtype) if given.name in alike else x for given, x in zip(graph.input, case.inputs)]
    return onnx.shape_inference.infer_shapes(model), inputs, [given.name in alike for given in graph.input]


def _by_the_standard(model, inputs):
    """Some of onnxruntime's kernels drop a NaN, or multiply integers as floats. None if it fails."""
    with contextlib.suppress(Exception):
        return ReferenceEvaluator(model).run(None, {given.name: x for given, x in zip(model.graph.input, inputs)})


def _difference(got, wanted, model, inputs):
    """An op with a `stash_type` computes in `f32`, unless that says otherwise."""
    node = model.graph.node[0]
    settings = onnx.defs.get_schema(node.op_type, domain=node.domain).attributes
    stashes, joins = "stash_type" in settings, "axis" in settings
    for number, (mine, theirs) in enumerate(zip(got, wanted, strict=True)):
        rtol = max(TOLERANCES.get(name, 0) for name in (inputs[0].dtype.name, theirs.dtype.name, "float32" * stashes))
        if joins or theirs.shape != inputs[0].shape:
            mine = as_infinite(mine, theirs, are_pairs=node.op_type in ("DFT", "STFT"))
        if problem := difference(mine, theirs, rtol, joint_tolerance(theirs, rtol)):
            return f"result {number}: {problem}"
    return None


def _on_constants(model, calls):
    """A model without inputs, which has a copy of the node for each call. A converter may fold those."""
    node, graph, nodes, results = model.graph.node[0], model.graph, [], []
    for number, inputs in enumerate(calls):
        new = {name: f"{name}_{number}" for name in (*(given.name for given in graph.input), *node.output) if name}
        for given, array in zip(graph.input, inputs):
            nodes.append(onnx.helper.make_node("Constant", [], [new[given.name]], value=from_array(array)))
        nodes.append(copy.deepcopy(node))
        for names in (nodes[-1].input, nodes[-1].output):
            names[:] = [new.get(name, name) for name in names]
        results += [onnx.ValueInfoProto(name=new[result.name], type=result.type) for result in graph.output]
    whole = onnx.helper.make_graph(nodes, graph.name, [], results, graph.initializer)
    return onnx.helper.make_model(whole, opset_imports=model.opset_import, ir_version=model.ir_version)


def _is_defined(node, given):
    """The standard leaves open which integer a NaN becomes."""
    return not (node.op_type == "Pow" and given[0].dtype.kind + given[1].dtype.kind == "if" and given[0].min() < 0)


def _check_splats(model, main, calls):
    """Constants, each of one number, give what `main` gives for the same arguments."""
    splats = [[np.full_like(x, x.flat[place % x.size]) for x in given] for given in calls for place in range(SPLATS)]
    splats = [given for given in splats if _is_defined(model.graph.node[0], given)]
    constant = _on_constants(model, splats)
    try:
        results = list(as_tuple(jit(constant.SerializeToString())()))
    except BufplanError as error:
        return refusal(error, constant)
    for given in splats:
        wanted = as_tuple(main(*given))
        got, results = results[: len(wanted)], results[len(wanted) :]
        if problem := _difference(got, wanted, model, given):
            return "wrong", f"constants {[x.flat[0].item() for x in given]}: {problem}"
    return "right", ""


def _check(case, dtype):
    model, inputs, alike = _retyped(case, dtype)
    rng, is_elementwise = np.random.default_rng(0), case.outputs[0].shape == case.inputs[0].shape
    kinds = (
        ["small", "not finite"] if dtype.kind == "f" else ["small", "large"] if is_elementwise else ["small", "bytes"]
    )
    calls = {"ordinary": inputs}
    for kind in kinds if dtype.kind != "b" else ():
        share = 0.05 if kind == "not finite" and not is_elementwise else 0.5

        def changed(x, kind=kind, share=share):
            return rng.integers(0, 256, x.shape).astype(dtype) if kind == "bytes" else with_edges(x, kind, rng, share)

        calls[kind] = [changed(x) if is_alike else x for x, is_alike in zip(inputs, alike)]
    if model.graph.node[0].op_type in ("Div", "Mod") and dtype.kind in "iu":
        calls = {kind: [a, *(np.where(b == 0, 3, b).astype(dtype) for b in rest)] for kind, (a, *rest) in calls.items()}
    expected = {kind: wanted for kind, given in calls.items() if (wanted := by_onnxruntime(model, given))}
    declared = [result.shape for result in case.outputs]
    expected = {kind: wanted for kind, wanted in expected.items() if [x.shape for x in wanted] == declared}
    if "ordinary" not in expected:
        return None
    try:
        main = jit(model.SerializeToString())
    except BufplanError as error:
        return refusal(error, model)
    for kind, wanted in expected.items():
        try:
            got = as_tuple(main(*calls[kind]))
        except BufplanError as error:
            return (
                refusal(error, model) if "unimplemented" in error.message else ("wrong", f"{kind}: {first_line(error)}")
            )
        problem = _difference(got, wanted, model, calls[kind])
        if problem and (standard := _by_the_standard(model, calls[kind])):
            problem = _difference(got, standard, model, calls[kind]) and problem
        if problem:
            return "wrong", f"{kind}: {problem}"
    has_splats = is_elementwise and all(x.size for x in inputs)
    return _check_splats(model, main, [calls[kind] for kind in expected]) if has_splats else ("right", "")


def run(name, dtypes=DTYPES):
    for dtype in map(np.dtype, dtypes):
        with np.errstate(all="ignore"):
            found = dict(filter(None, (_check(case, dtype) for case in _by_op()[name])))
        if verdict := next((verdict for verdict in ("wrong", "right", "refused") if verdict in found), None):
            yield Row(dtype.name, verdict, found[verdict])
        if dtype == "float32" and verdict == "refused":
            return

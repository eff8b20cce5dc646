"""The node tests of the ONNX standard, which the `onnx` package holds, with their expected results.

They give shapes and axes as inputs, where real models have constants. So each runs with those as initializers too;
and then with sizes that only the call tells, since the converter takes some of those for numbers.
"""

import contextlib
import re
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import onnx
import onnxruntime
from onnx.backend.test.case.node import collect_testcases

from bufplan.importers.onnx.rewriting import graphs_in
from bufplan.runtime import BufplanError, jit

from .verdicts import Row, as_tuple, difference, first_line

MOST_FIXED = 16  # Elements of an integer input that becomes an initializer.
NOISE_OF_A_TRANSFORM = 1e-6  # Its expected values were computed in `f32`, and hold 2e-7 for an exact zero.
UNDEFINED = re.compile(r"Random|Bernoulli|Multinomial")
LEFT_OUT = re.compile(r"_expanded|training|_(adam|adagrad|momentum|gradient)")
UNCLAIMED = re.compile(r"STRING|FLOAT[468]|INT[24]$")


@dataclass(frozen=True)
class Case:
    model: onnx.ModelProto
    inputs: list
    outputs: list
    rtol: float
    atol: float

    def with_initializers(self):
        """The small integer inputs, and the float ones that hold a scale, a bound or a count. None if there are none."""

        def is_setting(position, array):
            if array.dtype.kind in "iub":
                return array.size <= MOST_FIXED and (position > 0 or array.ndim < 2)
            return array.ndim == 0 or (position > 0 and names[position] in ("scales", "roi", "values"))

        names, model = [given.name for given in self.model.graph.input], onnx.ModelProto()
        model.CopyFrom(self.model)
        fixed = [position for position, array in enumerate(self.inputs) if is_setting(position, array)]
        for position in reversed(fixed):
            model.graph.initializer.append(onnx.numpy_helper.from_array(self.inputs[position], names[position]))
            del model.graph.input[position]
        rest = [array for position, array in enumerate(self.inputs) if position not in fixed]
        return replace(self, model=model, inputs=rest) if fixed else None

    def with_open_sizes(self):
        """No dimension of an input or of a result is declared, but for those of size one."""
        model = onnx.ModelProto()
        model.CopyFrom(self.model)
        for value in (*model.graph.input, *model.graph.output):
            for size in (size for size in value.type.tensor_type.shape.dim if size.dim_value > 1):
                size.Clear()
        return replace(self, model=model)


def _is_claimed(test):
    graph = test.model.graph
    types = [value.type for value in (*graph.input, *graph.output)]
    if LEFT_OUT.search(test.name) or any(UNDEFINED.search(node.op_type) for node in graph.node):
        return False
    names = (onnx.TensorProto.DataType.Name(type_.tensor_type.elem_type) for type_ in types)
    return all(type_.HasField("tensor_type") for type_ in types) and not any(map(UNCLAIMED.search, names))


def _case_of(test):
    inputs, outputs = (
        [onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else np.asarray(x) for x in side]
        for side in test.data_sets[0]
    )
    atol = NOISE_OF_A_TRANSFORM if test.name.startswith("test_dft") else test.atol
    return Case(test.model, inputs, outputs, test.rtol, atol)


@cache
def cases():
    with np.errstate(all="ignore"):
        tests = sorted(collect_testcases(None), key=lambda test: test.name)
    return {test.name.removeprefix("test_"): _case_of(test) for test in tests if _is_claimed(test)}


def names():
    return list(cases())


def by_onnxruntime(model, inputs):
    """None if it refuses."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    with contextlib.suppress(Exception):
        session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        return session.run(None, {given.name: array for given, array in zip(model.graph.input, inputs)})


def refusal(error, model):
    """It must have the place of one of the model's ops, and name that op unless it is an assertion."""
    nodes = (node for graph in graphs_in(model.graph) for node in graph.node)
    is_named = any(f"'{node.domain or 'onnx'}.{node.op_type}'" in error.message for node in nodes)
    is_placed = re.match(r".*\):[1-9]\d*:0: error", str(error))
    is_clear = is_placed and (is_named or "assertion failed" in error.message)
    return "refused" if is_clear else "wrong", first_line(error)


def _difference(results, expected, case):
    if len(results) != len(expected):
        return f"{len(results)} results for {len(expected)}"
    for number, (got, wanted) in enumerate(zip(results, expected)):
        rtol = max(case.rtol, 2**-6) if wanted.dtype.name == "bfloat16" else case.rtol  # As the standard's runner does.
        if problem := difference(got, wanted, rtol, case.atol):
            return f"result {number}: {problem}"
    return None


def check(case):
    """Where onnxruntime differs from the standard, its value is right too."""
    try:
        results = as_tuple(jit(case.model.SerializeToString())(*case.inputs))
    except BufplanError as error:
        return refusal(error, case.model)
    if not (problem := _difference(results, case.outputs, case)):
        return "right", ""
    theirs = by_onnxruntime(case.model, case.inputs)
    return ("right", "as onnxruntime") if theirs and not _difference(results, theirs, case) else ("wrong", problem)


def run(name):
    case = cases()[name]
    yield Row("as it is", *check(case))
    if (fixed := case.with_initializers()) is not None:
        yield Row("with initializers", *check(fixed))
    yield Row("with open sizes", *check((fixed or case).with_open_sizes()))

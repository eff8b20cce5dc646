"""Graphs of one node, made of example arrays, and what onnxruntime says to them."""

import numpy as np
from support import needs

from bufplan.runtime import jit

onnx, onnxruntime = needs("conformance", "onnx"), needs("conformance", "onnxruntime")
RNG = np.random.default_rng(0)


class Fixed:
    """An operand that is an initializer."""

    def __init__(self, value, dtype=None):
        self.array = np.asarray(value, dtype)


def reals(*shape):
    return RNG.uniform(-1, 1, shape).astype(np.float32)


def whole(dtype, *shape, below=None):
    return RNG.integers(0 if below else np.iinfo(dtype).min, below or np.iinfo(dtype).max + 1, shape).astype(dtype)


def one_node(op, operands, results=1, open_axes=(), opset=21, **attributes):
    """With its inputs. `open_axes` are the dynamic ones of each input that has them; `results` may list the wanted ones."""
    helper, (domain, _, op) = onnx.helper, op.rpartition(".")
    names = ["" if operand is None else f"x{i}" for i, operand in enumerate(operands)]
    wanted = range(results) if isinstance(results, int) else results
    outputs = [f"y{i}" if i in wanted else "" for i in range(max(wanted) + 1)]
    feeds = {name: x for name, x in zip(names, operands) if isinstance(x, np.ndarray)}
    inputs = [
        helper.make_tensor_value_info(
            name,
            helper.np_dtype_to_tensor_dtype(x.dtype),
            [None if d in open_axes else n for d, n in enumerate(x.shape)],
        )
        for name, x in feeds.items()
    ]
    fixed = [onnx.numpy_helper.from_array(x.array, name) for name, x in zip(names, operands) if isinstance(x, Fixed)]
    node = helper.make_node(op, names, outputs, domain=domain, **attributes)
    graph = helper.make_graph(
        [node], "net", inputs, [onnx.ValueInfoProto(name=name) for name in outputs if name], fixed
    )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), feeds


def check(model, *calls, tolerance=1e-4):
    """Integers may differ by a whole `tolerance`."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    session, main = onnxruntime.InferenceSession(model.SerializeToString(), options), jit(model.SerializeToString())
    for feeds in calls:
        got = main(**feeds)
        for mine, theirs in zip(got if isinstance(got, tuple) else [got], session.run(None, feeds), strict=True):
            assert (mine.dtype, mine.shape) == (theirs.dtype, theirs.shape), (mine.dtype, mine.shape, theirs.shape)
            scale = np.abs(theirs).max(initial=0) if theirs.dtype.kind == "f" and tolerance < 1 else 1
            np.testing.assert_allclose(mine.astype(float), theirs.astype(float), 0, tolerance * scale)
    return main

"""Quantized products and convolutions of ONNX, against the standard's own evaluator, which never saturates a sum."""

import numpy as np
import pytest
from ml_dtypes import int2, int4, uint4
from onnx_graphs import Fixed, one_node, onnx, reals, whole
from support import tool

from bufplan.runtime import jit

U8, I8 = np.uint8, np.int8
ReferenceEvaluator = pytest.importorskip("onnx.reference").ReferenceEvaluator


def both_results(model, feeds, folder):
    onnx.save(model, folder / "model.onnx")
    return jit(folder / "model.onnx")(*feeds.values()), ReferenceEvaluator(model).run(None, feeds)[0]


@pytest.mark.parametrize(
    ("op", "operands", "settings"),
    [
        ("MatMulInteger", [np.full((7, 64), 255, U8), Fixed(np.full((64, 32), -128, I8))], {}),
        (
            "MatMulInteger",
            [whole(U8, 2, 13, 66), Fixed(whole(U8, 66, 48)), np.array(9, U8), Fixed(whole(U8, 48))],
            {"open_axes": [1]},
        ),
        ("MatMulInteger", [whole(I8, 33), Fixed(whole(I8, 33, 40)), Fixed(I8(-128))], {}),
        (
            "ConvInteger",
            [whole(U8, 1, 8, 11, 9), Fixed(whole(I8, 16, 8, 3, 3)), Fixed(U8(200))],
            {"pads": [1, 0, 2, 1], "strides": [2, 1], "open_axes": [2]},
        ),
        (
            "ConvInteger",
            [whole(I8, 2, 6, 10), Fixed(whole(U8, 6, 1, 4)), Fixed(I8(3)), Fixed(U8(120))],
            {"group": 6, "dilations": [2], "pads": [2, 3]},
        ),
    ],
)
def test_sums_are_exact(op, operands, settings, tmp_path):
    np.testing.assert_array_equal(*both_results(*one_node(op, operands, **settings), tmp_path))


def between_pairs(op, x, weights, axis, bias, **settings):
    """The op on dequantized operands."""
    model, feeds = one_node("DequantizeLinear", [x, Fixed(0.02, "f4"), Fixed(x.dtype.type(7))])
    count, graph = weights.shape[axis], model.graph
    given = {"w": weights, "scales": reals(count) / 99, "zeros": whole(weights.dtype, count, below=5), "bias": bias}
    graph.initializer.extend(
        onnx.numpy_helper.from_array(array, name) for name, array in given.items() if array is not None
    )
    graph.node.append(onnx.helper.make_node("DequantizeLinear", ["w", "scales", "zeros"], ["real"], axis=axis))
    graph.node.append(onnx.helper.make_node(op, ["y0", "real", *["bias"] * (bias is not None)], ["y"], **settings))
    graph.output[0].name = "y"
    return model, feeds


@pytest.mark.parametrize(
    ("op", "operands", "settings", "is_of_integers"),
    [
        ("Conv", (whole(U8, 1, 8, 8, 7), whole(I8, 16, 8, 2, 3), 0, reals(16)), {"auto_pad": "SAME_LOWER"}, True),
        ("Gemm", (whole(I8, 5, 40), whole(I8, 32, 40), 0, reals(32)), {"transB": 1, "alpha": 0.5, "beta": 2.0}, True),
        ("MatMul", (whole(I8, 5, 40), whole(U8, 40, 40), 0, None), {}, False),  # Each term has a scale of its own.
    ],
)
def test_dequantized_operands_are_multiplied_as_integers(op, operands, settings, is_of_integers, tmp_path):
    got, expected = both_results(*between_pairs(op, *operands, **settings), tmp_path)
    np.testing.assert_allclose(got, expected, atol=1e-5 * np.abs(expected).max())
    assert ("xi16>" in tool("opt", tmp_path / "model.onnx").stdout) == is_of_integers


def few_bits(dtype, *shape):
    return whole(U8, *shape).astype(dtype)


def dequantized_weights(dtype, terms, scales, has_zeros, is_a_result=False, opset=25, **settings):
    operands = [
        Fixed(few_bits(dtype, terms, 48)),
        Fixed(reals(*scales)),
        *[Fixed(few_bits(dtype, *scales))] * has_zeros,
    ]
    model, _ = one_node("DequantizeLinear", operands, opset=opset, **settings)
    del model.opset_import[1:]
    model.graph.input.append(onnx.helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [None, terms]))
    model.graph.node.append(onnx.helper.make_node("MatMul", ["x", "y0"], ["y"]))
    model.graph.output.insert(0, onnx.ValueInfoProto(name="y"))
    del model.graph.output[1 + is_a_result :]
    return model, {"x": reals(5, terms)}


@pytest.mark.parametrize(
    ("arguments", "settings", "stored"),
    [
        ((int4, 64, (2, 48), False), {"axis": 0, "block_size": 32}, "48x2x16xi8"),
        ((uint4, 70, (3, 48), True), {"axis": 0, "block_size": 32}, "48x3x16xi8"),
        ((int2, 33, (48,), True), {}, "48x1x9xi8"),
        ((I8, 64, (48,), True), {}, "48x1x64xi8"),
        ((U8, 64, (), False), {}, "48x1x64xi8"),
        ((I8, 40, (2, 48), True), {"axis": 0, "block_size": 32}, "48x2x32xi8"),
        # These are dequantized as they stand.
        ((int4, 48, (48, 3), True), {"axis": 1, "block_size": 20}, "48x48xi8"),
        ((I8, 48, (48,), False), {"axis": 0}, "48x48xi8"),
        ((int4, 64, (2, 48), True, True), {"axis": 0, "block_size": 32}, "64x48xi8"),
    ],
)
def test_dequantized_weights_stay_narrow(arguments, settings, stored, tmp_path):
    got, expected = both_results(*dequantized_weights(*arguments, **settings), tmp_path)
    np.testing.assert_allclose(got[0] if isinstance(got, tuple) else got, expected, atol=1e-5 * np.abs(expected).max())
    assert stored in tool("opt", tmp_path / "model.onnx").stdout

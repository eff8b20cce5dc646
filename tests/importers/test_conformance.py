"""A quick sample of `make conformance`, in a worker as there."""

import random
from importlib import import_module

import numpy as np
import pytest
from conformance.verdicts import FAULTS, as_infinite, difference
from conformance.workers import run_all

NEEDS = {
    "onnx_nodes": ["onnx", "onnxruntime", "torch_mlir"],
    "onnx_types": ["onnx", "onnxruntime", "torch_mlir"],
    "pytorch_ops": ["torch", "expecttest", "torch_mlir"],
    "jax_ops": ["jax", "torch_mlir"],
    "tflite_ops": ["tflite_micro"],
    "bad_calls": [],
}
SAMPLES = {"onnx_nodes": 8, "onnx_types": 1, "pytorch_ops": 2, "jax_ops": 4, "tflite_ops": 2, "bad_calls": 25}
REPAIRED = {
    "onnx_nodes": """add_uint16 bitshift_right_int8_negative_shift bitshift_right_uint64 constant_pad_negative_pads
        div_uint64 less_uint64 mod_uint32 pow_types_float32_uint64 gelu_tanh_2 maxpool_2d_uint8 gridsample_nearest
        qlinearmatmul_2D_uint8_float32 dynamicquantizelinear dequantizelinear_axis constant_pad_axes
        split_variable_parts_1d_opset18 averagepool_1d_dilations_same_upper""",
    "onnx_types": "Pow:int32 Mod:uint64 Softplus:float16 Transpose:uint8 Identity:uint8 DeformConv:float32",
    "pytorch_ops": """isclose:float32 neg:int64 reciprocal:float32 logaddexp:float32 floor_divide:int8 linspace:int64
        nn.functional.layer_norm:bfloat16 nn.functional.max_pool1d:float32 argmax:float32 bitwise_left_shift:int32
        index_put:float32 scatter_add:bool var:float32 nn.functional.embedding_bag:float32
        nn.functional.adaptive_max_pool3d:float64 nn.functional.cosine_embedding_loss:uint8
        nn.functional.upsample_bilinear:float32""",
    "bad_calls": "256 283 714 878",
    "jax_ops": "lax.shift_right_logical:int8 lax.max:uint8 lax.dot:uint8 jnp.argmax:float32",
}
"""Ops, each perhaps with a dtype, that a converter gets wrong. They must not be refused either."""


def suite_named(name):
    for module in NEEDS[name]:
        pytest.importorskip(module, reason="needs the extra 'conformance'")
    return import_module(f"conformance.{name}")


@pytest.mark.parametrize("suite", SAMPLES)
def test_a_sample(suite):
    names = random.Random(0).sample(suite_named(suite).names(), SAMPLES[suite])
    rows = [(name, *row) for name, rows in run_all(suite, names, 1) for row in rows]
    assert not [row for row in rows if row[2] in FAULTS] and any(row[2] == "right" for row in rows)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("suite", REPAIRED)
def test_the_ops_that_are_repaired(suite):
    run = suite_named(suite).run
    for name, *dtype in (entry.split(":") for entry in REPAIRED[suite].split()):
        rows = [*(run(name, dtype) if dtype else run(name))]
        assert {row.verdict for row in rows} == {"right"}, (name, rows)


@pytest.mark.parametrize(
    ("got", "expected"),
    [([1.0], [1.01]), ([np.nan], [1.0]), ([1.0], [np.nan]), ([np.inf], [-np.inf]), ([1], [1.0]), ([1, 1], [1]), (9, 8)],
)
def test_what_counts_as_a_difference(got, expected):
    got, expected = np.array(got), np.array(expected)
    assert difference(as_infinite(got, expected), expected) and not difference(expected, expected)

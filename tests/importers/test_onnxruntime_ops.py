"""The `com.microsoft` ops, each against onnxruntime, with a run-time batch where it has one."""

import numpy as np
import pytest
from onnx_graphs import Fixed, check, one_node, reals, whole

from bufplan.runtime import BufplanError, jit

U8, I8, I32 = np.uint8, np.int8, np.int32
X, ROW = reals(2, 5, 16), Fixed(reals(16))
FLAGS = np.array([[1, 1, 1, 0, 0], [1] * 5], I32)
ANGLES = reals(20, 4) * 3
COS, SIN = Fixed(np.cos(ANGLES)), Fixed(np.sin(ANGLES))


def weights(*shape):
    return Fixed(reals(*shape))


def scale(number):
    return Fixed(number, np.float32)


def quantized(dtype, *shape):
    return [whole(dtype, *shape), scale(0.02), Fixed(dtype(99))]


def n_bits(bits, terms, zeros=None, bias=None):
    blocks = -(-terms // 16)
    operands = [reals(2, 3, terms), Fixed(whole(U8, 12, blocks, 2 * bits)), weights(12 * blocks), zeros, None, bias]
    return "MatMulNBits", operands, {"K": terms, "N": 12, "bits": bits, "block_size": 16}


def grouped(past, tokens, lasts, total, packed=False, **settings):
    parts = (
        [reals(2, tokens, 64), None, None]
        if packed
        else [reals(2, tokens, 32), reals(2, tokens, 16), reals(2, tokens, 16)]
    )
    caches = [
        reals(2, 2, past, 8) * (np.arange(past)[:, None] < np.array(lasts)[:, None, None, None] + 1 - tokens)
        for _ in "kv"
    ]
    operands = [*parts, *caches, np.array(lasts, I32), np.array(total, I32)]
    return "GroupQueryAttention", operands, {"num_heads": 4, "kv_num_heads": 2, "results": 3, **settings}


BYTES = [scale(0.03), Fixed(U8(120))]
PROJECTED = [X, weights(16, 48), weights(48)]
FLOATS = [
    ("Gelu", [X], {}),
    ("BiasGelu", [X, ROW], {}),
    ("FastGelu", [X, ROW], {}),
    ("QuickGelu", [X], {"alpha": 1.5}),
    ("SkipLayerNormalization", [X, reals(2, 5, 16), ROW, weights(16), weights(16)], {"results": [0, 3]}),
    ("SkipSimplifiedLayerNormalization", [X, reals(2, 5, 16), ROW], {"results": [0, 3], "epsilon": 0.1}),
    (
        "EmbedLayerNormalization",
        [whole(I32, 2, 5, below=9), FLAGS, weights(9, 16), weights(7, 16), weights(2, 16), ROW, weights(16), FLAGS],
        {"results": 3},
    ),
    (
        "FusedConv",
        [reals(2, 3, 6, 6), weights(4, 3, 3, 3), weights(4)],
        {"activation": "Clip", "activation_params": [0.0, 1.0], "pads": [1] * 4},
    ),
    (
        "FusedConv",
        [reals(2, 3, 6, 6), weights(4, 3, 1, 1), weights(4), reals(2, 4, 6, 6)],
        {"activation": "HardSigmoid", "activation_params": [0.3, 0.4]},
    ),
    (
        "FusedGemm",
        [reals(5, 16), weights(3, 16), weights(3)],
        {"transB": 1, "activation": "LeakyRelu", "activation_alpha": 0.2},
    ),
    ("FusedMatMul", [reals(3, 2, 4), reals(2, 5, 4)], {"transBatchA": 1, "transB": 1, "alpha": 0.5}),
    ("Attention", [*PROJECTED, FLAGS], {"num_heads": 2}),
    ("Attention", [*PROJECTED, np.array([3, 5], I32), None, reals(2, 2, 5, 5)], {"num_heads": 2, "scale": 0.2}),
    ("Attention", [*PROJECTED, np.array([4, 5, 1, 2], I32)], {"num_heads": 2, "qkv_hidden_sizes": [12, 12, 24]}),
    ("Attention", [*PROJECTED, None, reals(2, 2, 2, 3, 8)], {"num_heads": 2, "unidirectional": 1, "results": 2}),
    ("MultiHeadAttention", [reals(2, 3, 16), X, reals(2, 5, 8), weights(40), FLAGS], {"num_heads": 4}),
    (
        "MultiHeadAttention",
        [X, X, X, None, None, None, reals(2, 2, 3, 8), reals(2, 2, 3, 8)],
        {"num_heads": 2, "unidirectional": 1, "results": 3},
    ),
    ("RotaryEmbedding", [X, whole(np.int64, 2, 5, below=20), COS, SIN], {"interleaved": 1}),
    ("RotaryEmbedding", [reals(2, 3, 5, 12), Fixed([7]), COS, SIN], {"rotary_embedding_dim": 8, "num_heads": 3}),
    grouped(0, 5, [4, 4], 5),
    grouped(6, 1, [6, 3], 7, softcap=0.5),
    grouped(9, 1, [6, 3], 7, packed=True, local_window_size=3),
    n_bits(4, 32),
    n_bits(4, 40, Fixed(whole(U8, 12 * 2)), weights(12)),
    n_bits(4, 32, weights(12, 2)),
    n_bits(8, 32, Fixed(whole(U8, 12, 2))),
    n_bits(2, 64),
    (
        "GatherBlockQuantized",
        [Fixed(whole(U8, 9, 24)), np.array([[0, -2, 8]]), weights(9, 3), Fixed(whole(U8, 9, 2))],
        {"block_size": 16},
    ),
    (
        "MatMulIntegerToFloat",
        [
            whole(U8, 2, 5, 16),
            Fixed(whole(U8, 16, 6)),
            scale(0.1),
            weights(6),
            Fixed(U8(7)),
            Fixed(whole(U8, 6)),
            weights(6),
        ],
        {},
    ),
    ("DynamicQuantizeMatMul", [X, Fixed(whole(I8, 16, 6) // 2), scale(0.1), None, weights(6)], {}),
    (
        "QAttention",
        [
            whole(U8, 2, 5, 16),
            Fixed(whole(U8, 16, 48)),
            weights(48),
            scale(0.01),
            scale(0.005),
            FLAGS,
            Fixed(U8(128)),
            Fixed(U8(120)),
        ],
        {"num_heads": 2},
    ),
    (
        "QEmbedLayerNormalization",
        [
            whole(I32, 2, 5, below=9),
            FLAGS,
            *(Fixed(whole(U8, *s)) for s in ((9, 16), (7, 16), (2, 16), (16,), (16,))),
            FLAGS,
            *[scale(0.1)] * 5,
            *[Fixed(U8(100))] * 5,
        ],
        {"results": 2},
    ),
]
INTEGERS = [
    ("QLinearAdd", [*quantized(U8, 2, 9), *quantized(U8, 2, 9), *BYTES], {}),
    ("QLinearMul", [*quantized(I8, 2, 9), *quantized(I8, 2, 9), scale(0.1), Fixed(I8(-9))], {}),
    ("QLinearSigmoid", [*quantized(U8, 2, 9), scale(1 / 256), Fixed(U8(0))], {}),
    ("QLinearLeakyRelu", [*quantized(U8, 2, 9), *BYTES], {"alpha": 0.2}),
    ("QLinearSoftmax", [*quantized(U8, 2, 3, 4), scale(1 / 256), Fixed(U8(0))], {"opset": 11, "axis": 1}),
    ("QLinearGlobalAveragePool", [*quantized(U8, 2, 3, 4, 5), *BYTES], {"channels_last": 1}),
    ("QLinearAveragePool", [*quantized(U8, 2, 3, 6, 6), *BYTES], {"kernel_shape": [2, 2], "strides": [2, 2]}),
    ("QLinearConcat", [*BYTES, *quantized(U8, 2, 3), *quantized(U8, 2, 4)], {"axis": 1}),
    ("QLinearWhere", [reals(2, 3) > 0, *quantized(U8, 2, 3), *quantized(U8, 2, 3), *BYTES], {}),
    (
        "QGemm",
        [
            *quantized(U8, 2, 16),
            Fixed(whole(U8, 6, 16)),
            scale(0.01),
            Fixed(U8(130)),
            Fixed(whole(I32, 6, below=999)),
            scale(0.1),
            Fixed(U8(99)),
        ],
        {"transB": 1},
    ),
]


def model_of(op, operands, settings):
    model, feeds = one_node(
        f"com.microsoft.{op}", operands, open_axes=[0], **{k: v for k, v in settings.items() if k != "opset"}
    )
    if "opset" in settings:
        model.graph.node[0].attribute.add(name="opset", i=settings["opset"], type="INT")
    return model, feeds


@pytest.mark.parametrize(("op", "operands", "settings"), FLOATS + INTEGERS, ids=[case[0] for case in FLOATS + INTEGERS])
def test_an_op(op, operands, settings):
    check(*model_of(op, operands, settings), tolerance=1 if op in [case[0] for case in INTEGERS] else 1e-4)


def test_grouped_queries_turn_by_their_positions():
    op, operands, settings = grouped(6, 1, [6, 3], 7, do_rotary=1)
    wide = [x if x.ndim < 3 else np.tile(x, 2) for x in operands]
    check(*model_of(op, [*wide, *(Fixed(np.tile(table.array, 2)) for table in (COS, SIN))], settings))


def test_the_normalization_in_the_standards_domain():
    check(*one_node("SimplifiedLayerNormalization", [X, ROW], open_axes=[0, 1], epsilon=0.1))


def test_packed_weights_are_widened_in_tiles():
    operands = [reals(1, 1024), Fixed(whole(U8, 1024, 32, 16)), weights(1024, 32)]
    main = check(*one_node("com.microsoft.MatMulNBits", operands, K=1024, N=1024, bits=4, block_size=32))
    assert main.last_call.peak_bytes < operands[1].array.nbytes / 4


def test_an_option_that_is_not_lowered_is_refused():
    model, _ = model_of("Attention", PROJECTED, {"num_heads": 2, "do_rotary": 1})
    with pytest.raises(BufplanError, match="cannot lower 'com.microsoft.Attention': it has 'do_rotary'"):
        jit(model.SerializeToString())


def test_its_normalization_in_a_file_of_an_older_standard():
    check(*one_node("LayerNormalization", [reals(2, 3, 8), Fixed(reals(8)), Fixed(reals(8))], opset=11, axis=-1))

"""`.tflite` files give the results of tflite-micro, bit for bit."""

import json
import re
import subprocess
from unittest import mock

import numpy as np
import pytest
from support import BIN, tool

from bufplan.importers import extras
from bufplan.runtime import BufplanError, jit

quantized = pytest.importorskip("quantized", reason="needs the extra `micro`", exc_type=ImportError)


def convolutions(net, x):
    plain = net.conv(x, 7, 3, 2, activation=None), net.conv(x, 5, (2, 3), padding="valid", activation="relu6")
    depthwise = net.depthwise(x, 3, 2, multiplier=3), net.depthwise(x, 1), net.depthwise(x, 3, dilation=2)
    return *plain, *depthwise, net.depthwise(net.pad(x, 1, 2), 5, padding="valid"), net.dense(x, 9, "relu")


def pools(net, x):
    mean = net.op("MEAN", [x, net.numbers([1, 2])], net.value([1, 8], 0.01), "ReducerOptions")
    windows = [(2, 2), (3, 2, "same"), ((2, 3), 1), (9, 1)]
    return mean, *(net.pool(x, kind, *window) for kind in ("AVERAGE", "MAX") for window in windows)


def branches(net, x):
    y = net.conv(x, 8, 3)
    return net.add(x, y), net.add(y, x, "relu"), net.mul(x, y), net.concat(x, y)


def activations(net, x):
    swish = net.op("HARD_SWISH", [x], net.value(x.shape))
    leaky = net.op("LEAKY_RELU", [x], net.value(x.shape), "LeakyReluOptions", alpha=0.1)
    return swish, leaky, net.logistic(x), net.softmax(net.dense(x, 30))


def resized(net, x, kind, size, **flags):
    options = f"Resize{kind.title().replace('_', '')}Options"
    return net.op(f"RESIZE_{kind}", [x, net.numbers(size)], net.like(x, [1, *size, 8]), options, **flags)


def nearest_neighbours(net, x):
    flags = {}, {"halfPixelCenters": True}, {"alignCorners": True}
    return [resized(net, x, "NEAREST_NEIGHBOR", size, **one) for size in ([18, 27], [13, 5]) for one in flags]


def other_types(net, x):
    """The floats go well past what a byte holds."""
    floats, unsigned = net.input(1, 40, dtype="float32"), net.input(1, 40, zero=120, dtype="uint8")
    clamped = net.op("QUANTIZE", [floats], net.value(floats.shape, 1 / 128))
    signed = net.dense(net.op("QUANTIZE", [unsigned], net.value(unsigned.shape, unsigned.scale, -8)), 5)
    as_floats = net.op("DEQUANTIZE", [x], net.value(x.shape, dtype="float32"))
    return (
        clamped,
        as_floats,
        net.op("QUANTIZE", [signed], net.value(signed.shape, signed.scale, signed.zero + 128, "uint8")),
    )


def both_results(build, **options):
    net = quantized.Net(**options)
    results = build(net, net.conv(net.input(1, 9, 9, 3), 8, 3, activation=None))
    file, inputs = net.file(*results), net.sample()
    return zip(jit(file)(*inputs), quantized.reference(file, inputs, len(results)), strict=True)


@pytest.mark.parametrize("build", [convolutions, pools, branches, activations, nearest_neighbours, other_types])
def test_results_are_those_of_tflite_micro(build):
    for got, expected in both_results(build):
        assert got.dtype == expected.dtype and len(np.unique(expected)) > 2
        np.testing.assert_array_equal(got, expected)


@pytest.mark.parametrize(
    ("op", "dtype"),
    [
        ("FLOOR_MOD", "float32"),
        ("ROUND", "float32"),
        ("CAST", "float32"),
        ("CONV_2D", "int16"),
        ("TANH", "int16"),
        ("LOGISTIC", "int16"),
        ("SOFTMAX", "int8"),
        ("SOFTMAX", "int16"),
        ("MAX_POOL_2D", "int8"),
        ("AVERAGE_POOL_2D", "int8"),
        ("AVERAGE_POOL_2D", "float32"),
        ("RESIZE_BILINEAR", "int8"),
        ("TRANSPOSE_CONV", "int8"),
        ("SUM", "int8"),
    ],
)
def test_the_ops_that_the_converter_gets_wrong(op, dtype):
    from conformance import tflite_ops

    assert [*tflite_ops.run(op, [dtype])] == [(dtype, "right", "")]


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    """With a dynamic batch, and under a name that does not tell what it is."""
    net, path = quantized.Net(dynamic_batch=True), tmp_path_factory.mktemp("model") / "my model (1).bin"
    result = net.dense(net.conv(net.input(1, 6, 6, 2, scale=0.25, zero=-3), 4, 3), 5)
    path.write_bytes(net.file(result))
    return path, result, net.sample()


def test_a_dynamic_batch_gets_its_recorded_size(published):
    path, _, inputs = published
    main = jit(path)
    assert main.arena_bytes is not None
    np.testing.assert_array_equal(main(*inputs), quantized.reference(path.read_bytes(), inputs)[0])


def test_the_header_has_names_scales_and_zero_points(published, tmp_path):
    path, result, _ = published
    tool("compile", path, "--out-dir", tmp_path)
    macros = dict(re.findall(r"#define NET_(\w+) \(?(-?[\d.e-]+)", header := (tmp_path / "net.h").read_text()))
    assert (macros["ARG0_SCALE"], macros["ARG0_ZERO_POINT"]) == ("0.25", "-3") and '{"t0", "int8", 4,' in header
    assert (np.float32(macros["RESULT0_SCALE"]), int(macros["RESULT0_ZERO_POINT"])) == (result.scale, result.zero)


def test_every_tool_takes_it(published):
    path = published[0]
    assert "same results as the unplanned run" in tool("run", path, "--random-inputs", "--sanitize").stdout
    (arena,) = json.loads(tool("report", path, "--io-in-arena", "--no-advice", "--json").stdout)["arenas"]
    assert "memref<1x6x6x2xi8>" in [buffer["type"] for buffer in arena["buffers"]]
    assert any(re.fullmatch(r"t\d+: tosa\.\w+", buffer["name"]) for buffer in arena["buffers"])
    command = [BIN / "bufplan-opt", "--bufplan-optimize", "--split-input-file"]
    optimized = subprocess.run(command, input=path.read_bytes(), capture_output=True, check=True).stdout
    assert b"memref.view" in optimized and b"tosa" not in optimized and b'"bufplan.' not in optimized


def test_ops_that_cannot_be_converted_are_named():
    net = quantized.Net()
    x = net.input(1, 8)
    own = net.op("MyOwnOp", [x], net.like(x, x.shape))
    with pytest.raises(BufplanError, match="cannot convert these ops to TOSA: MyOwnOp, L2_NORMALIZATION$"):
        jit(net.file(net.op("L2_NORMALIZATION", [own], net.value(x.shape, 1 / 128, 0), "L2NormOptions")))


@pytest.mark.parametrize("share", [0.01, 0.3, 0.97])
def test_a_file_that_is_cut_short(published, share, tmp_path):
    data = published[0].read_bytes()
    (tmp_path / "short.tflite").write_bytes(data[: int(len(data) * share)])
    with pytest.raises(BufplanError, match="short.tflite: error: (the .tflite file is damaged|the converter)"):
        jit(tmp_path / "short.tflite")


def test_a_missing_extra_is_named(published):
    with mock.patch.object(extras, "find_spec", lambda _: None), pytest.raises(BufplanError) as error:
        jit(published[0])
    assert "pip install '.[tflite]'" in str(error.value)


@pytest.mark.parametrize("op", ["SVDF", "UNIDIRECTIONAL_SEQUENCE_LSTM"])
def test_recurrent_ops_over_a_sequence_of_calls(op):
    from conformance import tflite_ops

    dtypes = ["float32", "int8", *["int16"] * (op != "SVDF")]
    assert [*tflite_ops.run(op, dtypes)] == [(dtype, "right", "") for dtype in dtypes]


def history_that_skips_rows(net):
    """What it keeps is not the end of the window, so shifting the rows in would be wrong."""
    return net.conv(net.history(net.input(1, 2, 1, 20), 3, first=1), 16, (5, 1), padding="valid", activation=None)


@pytest.mark.parametrize("build", [quantized.streaming_spotter, history_that_skips_rows])
def test_variables_are_kept_until_a_reset(build):
    net = quantized.Net()
    file, calls = net.file(build(net)), [net.sample() for _ in range(14)]
    main, expected = jit(file), quantized.references(file, calls)
    assert not np.array_equal(expected[-1], quantized.reference(file, calls[-1]))
    for _ in range(2):
        np.testing.assert_array_equal([[main(*inputs)] for inputs in calls], expected)
        main.reset()
    if build is quantized.streaming_spotter:
        assert main.arena_bytes < 9 * 24, "less than its longest window"


@pytest.mark.parametrize("name", ["SignalWindow", "ethos-u"])
def test_a_custom_op_is_refused_by_name(name):
    net = quantized.Net()
    x = net.input(1, 8)
    with pytest.raises(BufplanError, match=f"cannot convert these ops to TOSA: {name}$"):
        jit(net.file(net.op(name, [x], net.like(x, x.shape))))


@pytest.mark.parametrize("terms", [516, 517])
def test_the_largest_sums_of_16_bit_activations(terms):
    """With one more weight of 127, the least input takes a sum out of 32 bits."""
    net = quantized.Net(activations="int16")
    x = net.input(1, 1, 1, terms, scale=1e-6)
    y = net.conv(x, 2, activation=None)
    net.buffers[1].data = np.full(2 * terms, 127, np.uint8)
    file, inputs = net.file(y), [np.full(x.shape, -32768, np.int16)]
    (expected,) = quantized.reference(file, inputs)
    assert (expected > -32768).all() and (expected < -100).all()
    np.testing.assert_array_equal(jit(file)(*inputs), expected)

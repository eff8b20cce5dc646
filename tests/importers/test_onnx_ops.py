"""The standard ops that we write ourselves, against onnxruntime, in the forms that its node tests leave out."""

import numpy as np
import pytest
from onnx_graphs import Fixed, check, one_node, onnx, reals, whole

from bufplan.runtime import BufplanError, jit

IMAGE, PIXELS = reals(2, 3, 9, 14), [0, 2, 3]


def scales(*factors):
    return [None, Fixed([1, 1, *factors], np.float32)]


def recurrent(gates, ways):
    weights = [Fixed(reals(ways, gates * 4, *shape)) for shape in ([3], [4])]
    return [reals(6, 2, 3), *weights, Fixed(reals(ways, gates * 8)), np.array([6, 4], np.int32), reals(ways, 2, 4)]


CASES = [
    ("Resize", [IMAGE, *scales(2, 3)], {"open_axes": PIXELS}),
    ("Resize", [IMAGE, *scales(1.7, 0.6)], {"open_axes": PIXELS, "nearest_mode": "floor"}),
    (
        "Resize",
        [IMAGE, *scales(2, 2)],
        {"open_axes": PIXELS, "mode": "linear", "coordinate_transformation_mode": "align_corners"},
    ),
    ("Resize", [IMAGE, None, None, np.array([2, 3, 20, 5])], {"mode": "cubic", "exclude_outside": 1}),
    ("Resize", [IMAGE, *scales(0.4, 0.3)], {"mode": "linear", "antialias": 1}),
    ("GridSample", [IMAGE, reals(2, 4, 5, 2) * 1.5], {"open_axes": [0], "mode": "cubic", "padding_mode": "reflection"}),
    (
        "ConvTranspose",
        [reals(1, 4, 7), Fixed(reals(4, 3, 5)), Fixed(reals(6))],
        {"open_axes": [2], "group": 2, "strides": [3], "pads": [1, 2], "output_padding": [1]},
    ),
    (
        "ConvTranspose",
        [IMAGE, Fixed(reals(3, 2, 3, 4))],
        {"strides": [2, 2], "auto_pad": "SAME_LOWER", "dilations": [1, 2]},
    ),
    (
        "ConvTranspose",
        [IMAGE, Fixed(reals(3, 2, 2, 2))],
        {"open_axes": PIXELS, "strides": [2, 2], "pads": [1, 0, 0, 1]},
    ),
    ("Resize", [IMAGE, Fixed([1, 1, 0.6, 2.5], np.float32)], {"opset": 10, "mode": "nearest"}),
    ("Gemm", [reals(3, 4), Fixed(reals(4, 2))], {"alpha": 0.5}),
    ("Einsum", [reals(2, 4, 3), reals(4), reals(4, 5, 3)], {"equation": "abc,b,bdc->d"}),
    ("Einsum", [reals(2, 3, 4), reals(2, 4, 5)], {"equation": "...ba, ...ac", "open_axes": [0]}),
    ("LRN", [IMAGE], {"open_axes": PIXELS, "size": 3, "alpha": 0.5}),
    ("DepthToSpace", [reals(2, 8, 3, 5)], {"open_axes": PIXELS, "blocksize": 2, "mode": "CRD"}),
    ("SpaceToDepth", [reals(2, 2, 6, 9)], {"open_axes": PIXELS, "blocksize": 3}),
    ("Pad", [IMAGE, Fixed([0, 2, 1, 0, 0, 1, -2, 0])], {"open_axes": PIXELS, "mode": "reflect"}),
    ("Pad", [reals(5), Fixed([2, 3])], {"mode": "edge"}),
    ("Slice", [reals(5), np.array([99]), Fixed([0]), Fixed([0]), Fixed([-2])], {}),
    ("Split", [reals(2, 6), np.array([1, 0, 5])], {"axis": 1, "results": 3}),
    ("Expand", [reals(3, 1), Fixed([4])], {}),
    ("GatherND", [reals(2, 5, 3), whole(np.int64, 2, 4, 1, below=9) - 4], {"open_axes": [0], "batch_dims": 1}),
    ("Pow", [np.array(2, np.float32), reals(3)], {}),
    ("Max", [reals(1), reals(2), reals(3, 2)], {}),
    ("Mean", [reals(3, 1), reals(2), reals(2, 3, 2)], {}),
    ("ReduceProd", [reals(2, 3, 4), Fixed([-1, 0])], {"open_axes": [0, 1]}),
    ("LpNormalization", [reals(1, 2)], {"axis": 0}),
    ("ReduceMean", [whole(np.int32, 4, 3, below=19) - 9, Fixed([1])], {}),
    ("ReduceL1", [reals(2, 3), Fixed([], np.int64)], {"noop_with_empty_axes": 1}),
    ("ConvInteger", [whole(np.uint8, 1, 2, 7, 7), whole(np.uint8, 3, 2, 2, 3)], {"auto_pad": "SAME_LOWER"}),
    ("GRU", recurrent(3, 1), {"open_axes": [0, 1], "hidden_size": 4, "results": 2}),
    ("InstanceNormalization", [IMAGE, Fixed(reals(3)), Fixed(reals(3))], {"open_axes": PIXELS}),
    ("ArgMax", [whole(np.int32, 4, 9, below=3)], {"open_axes": [1], "axis": 1, "select_last_index": 1}),
    ("TopK", [whole(np.int32, 3, 40, below=9), np.array([7])], {"open_axes": [0, 1], "results": 2}),
    ("TopK", [reals(30, 2).astype(np.float16), Fixed([4])], {"axis": 0, "largest": 0, "results": 2}),
    ("NonZero", [reals(3, 4, 2) > 0], {"open_axes": [0, 1]}),
    ("NonZero", [np.zeros((3, 2), np.float32)], {}),
    ("Unique", [whole(np.int64, 50, below=12)], {"open_axes": [0], "sorted": 0, "results": 4}),
    (
        "NonMaxSuppression",
        [reals(2, 60, 4), reals(2, 3, 60), Fixed([9]), Fixed([0.3], np.float32), Fixed([0.2], np.float32)],
        {"open_axes": [0]},
    ),
    ("NonMaxSuppression", [reals(1, 6, 4), reals(1, 1, 6), Fixed([9]), None, Fixed([2], np.float32)], {}),
    (
        "LSTM",
        [*recurrent(4, 2), reals(2, 2, 4), Fixed(reals(2, 12))],
        {"open_axes": [1], "direction": "bidirectional", "hidden_size": 4, "results": 3},
    ),
    (
        "LSTM",
        recurrent(4, 1)[:4],
        {"open_axes": [0, 1], "hidden_size": 4, "clip": 0.5, "input_forget": 1, "results": 2},
    ),
    ("GRU", recurrent(3, 1), {"direction": "reverse", "hidden_size": 4, "linear_before_reset": 1, "results": 2}),
    ("RNN", recurrent(1, 1), {"hidden_size": 4, "activations": ["LeakyRelu"], "activation_alpha": [0.3], "results": 2}),
]


@pytest.mark.parametrize(("op", "operands", "settings"), CASES, ids=[case[0] for case in CASES])
def test_an_op(op, operands, settings):
    check(*one_node(op, operands, **settings))


def test_a_window_of_an_even_number_of_channels_reaches_further_up():
    """onnxruntime has none."""
    squares = np.pad(IMAGE**2, [(0, 0), (1, 2), (0, 0), (0, 0)])
    expected = IMAGE / (1 + sum(squares[:, first : first + 3] for first in range(4)) / 4) ** 0.75
    model, _ = one_node("LRN", [IMAGE], size=4, alpha=1.0)
    np.testing.assert_allclose(jit(model.SerializeToString())(IMAGE), expected, 1e-5)


def test_integers_are_not_scaled_by_a_fraction():
    model, _ = one_node("Gemm", [whole(np.int32, 2, 2)] * 2, alpha=0.5)
    with pytest.raises(BufplanError, match="scales integers by a fraction"):
        jit(model.SerializeToString())


@pytest.mark.parametrize(
    ("op", "valid", "settings", "invalid", "message"),
    [
        ("Squeeze", [reals(3, 1)], {"open_axes": [0]}, [reals(1, 1)], "would change the rank"),
        ("Split", [reals(4), np.array([1, 3])], {"results": 2}, [reals(4), np.array([1, 2])], "make up the whole"),
        ("Split", [reals(4), np.array([1, 3])], {"results": 2}, [reals(4), np.array([5, -1])], "make up the whole"),
        (
            "GatherND",
            [reals(2, 3), np.array([[0], [2]])],
            {"open_axes": [0], "batch_dims": 1},
            [reals(2, 3), np.array([[0]])],
            "batches differ",
        ),
    ],
)
def test_sizes_that_an_op_cannot_take_fail_the_call(op, valid, settings, invalid, message):
    main = check(*one_node(op, valid, **settings))
    with pytest.raises(BufplanError, match=message):
        main(*invalid)


def parsed(graph):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21, "mine" : 1]> {graph}')


def test_a_padded_size_stays_static():
    model = parsed("""net (float[N, 3, 4, 2] x) => (float[N, 1, 7, 4, 2] y) <int64[8] pads = {0, 2, 0, 0, 0, 2, 0, 0}> {
      padded = Pad<mode = "reflect">(x, pads) axes = Constant<value_ints = [1]>() y = Unsqueeze(padded, axes) }""")
    check(model, {"x": reals(2, 3, 4, 2)})


def test_a_loop_that_ends_by_its_data_and_grows():
    model = parsed("""net (float[2] x, float limit) => (float[2] y, float[N] all, float[M, 2] rows) <bool yes = {1}> {
      y, all, rows = Loop("", yes, x, x) <body = trip (int64 i, bool c, float[2] a, float[K] b) => (bool more, float[2] twice, float[L] longer, float[2] row) {
        twice = Add(a, a) longer = Concat<axis = 0>(b, twice) row = Neg(a)
        most = ReduceMax<keepdims = 0>(twice) more = Less(most, limit) }> }""")
    check(model, *({"x": np.array([1, 2], np.float32), "limit": np.array(limit, np.float32)} for limit in (0, 100)))


def test_a_branch_whose_arms_differ_in_size_and_a_local_function():
    model = parsed("""net (float[N] x, bool flag) => (float[M] y) {
      y = If(flag) <then_branch = a () => (float[M] p) { p = mine.Twice(x) }, else_branch = b () => (float[2] q) { q = Constant<value = float[2] {1, 2}>() }> }
      <domain: "mine", opset_import: ["" : 21]> Twice (x) => (y) { y = Concat<axis = 0>(x, x) }""")
    check(model, *({"x": reals(3), "flag": np.array(flag)} for flag in (False, True)))


def test_random_numbers_differ_from_call_to_call_and_can_be_seeded():
    model = parsed("""net (float[N] x, float[1, 2] logits) => (float[N] u, float[N] n, float[N] b, int32[1, 20000] m) {
      u = RandomUniformLike<low = 1.0, high = 3.0>(x) n = RandomNormalLike<mean = 5.0, scale = 2.0>(x)
      b = Bernoulli(x) m = Multinomial<sample_size = 20000>(logits) }""")
    main, inputs = (
        jit(model.SerializeToString()),
        (np.full(20_000, 0.3, np.float32), np.log([[0.8, 0.2]], dtype=np.float32)),
    )
    first, second = main(*inputs), main(*inputs)
    moments = [(2, 3**-0.5), (5, 2), (0.3, 0.21**0.5), (0.2, 0.4)]
    np.testing.assert_allclose([(drawn.mean(), drawn.std()) for drawn in first], moments, rtol=0.04)
    assert all((a != b).mean() > 0.25 for a, b in zip(first, second))
    main.seed(0)
    np.testing.assert_equal(main(*inputs), first)


def test_one_error_names_all_that_is_not_lowered():
    model = parsed("""net (float[2, 8, 1] x, uint64[2] n) => (float[2, 8, 1] y, float[2, 8, 2] z, uint64[2] m) {
      a = mine.First(x) b = Relu(a) c = mine.First(b) y = mine.Second(c) z = MaxRoiPool<pooled_shape = [1, 1]>(x, x) m = Abs(n) }""")
    with pytest.raises(BufplanError) as raised:
        jit(model.SerializeToString())
    assert str(raised.value).splitlines() == [
        "<string> (a):1:0: error: cannot lower 'mine.First', here and in 1 more place",
        "<string> (y):4:0: error: cannot lower 'mine.Second'",
        "<string> (z):5:0: error: cannot lower 'onnx.MaxRoiPool'",
        "<string> (m):6:0: error: cannot lower 'onnx.Abs': its operands are uint64",
    ]


@pytest.mark.parametrize(
    ("parts", "length", "settings"),
    [(1, 8, {"onesided": 1}), (2, 4, {"inverse": 1}), (2, 11, {"inverse": 1, "onesided": 1})],
)
def test_a_fourier_transform(parts, length, settings):
    model, feeds = one_node("DFT", [reals(2, 6, 3, parts), Fixed(length), Fixed(1)], open_axes=[0, 1], **settings)
    check(model, feeds, {"x0": reals(1, 5, 3, parts)})


def test_a_short_time_fourier_transform():
    model, feeds = one_node("STFT", [reals(2, 50, 1), Fixed(5), Fixed(reals(20)), Fixed(20)], open_axes=[1])
    main = check(model, feeds, {"x0": reals(2, 20, 1)})
    with pytest.raises(BufplanError, match="its signal is shorter than a frame"):
        main(reals(2, 19, 1))


@pytest.mark.parametrize(
    "settings", [{}, {"mode": "max", "sampling_ratio": 2, "coordinate_transformation_mode": "output_half_pixel"}]
)
def test_regions_of_interest(settings):
    regions = np.float32([[1, 2, 17, 13], [-9, -9, 4, 30], [5, 5, 5, 9], [40, 40, 50, 50]])
    operands, sizes = [reals(2, 3, 7, 9), regions, np.int64([1, 0, 0, 1])], {"output_height": 2, "output_width": 3}
    model, feeds = one_node("RoiAlign", operands, open_axes=[0, 2], spatial_scale=0.5, **sizes, **settings)
    main = check(model, feeds, feeds | {"x1": regions[:0], "x2": np.int64([])})
    with pytest.raises(BufplanError, match="outside the batch"):
        main(**feeds | {"x2": np.int64([0, -1, 0, 0])})


def test_a_mask_may_choose_nothing():
    """As in a detector that has found no boxes."""
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 20]>
        net (float[5, 4] boxes, bool[5] keep) => (float[n, 2, 2] corners, bool[1] none)
            <int64[1] zero = {0}, int64[2] pairs = {2, 2}> {
            kept = Compress<axis = 0>(boxes, keep)
            count = Shape<end = 1>(kept)
            shape = Concat<axis = 0>(count, pairs)
            corners = Reshape(kept, shape)
            none = Equal(count, zero)
        }""")
    check(model, *({"boxes": reals(5, 4), "keep": np.arange(5) < count} for count in (2, 0)))

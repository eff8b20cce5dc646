"""Models as PyTorch, ONNX and JAX have them."""

import json
import operator
import subprocess
import sys

import numpy as np
import pytest
from support import assert_close, needs, tool

from bufplan.dialect import BufplanError
from bufplan.importers import extras
from bufplan.runtime import jit


@pytest.fixture
def torch():
    needs("torch", "torch").manual_seed(0)
    return sys.modules["torch"]


@pytest.fixture
def onnx():
    return needs("onnx", "onnx")


@pytest.fixture
def jax():
    return needs("jax", "jax")


def tagger(torch):
    """With a buffer that is not saved, a scan, a scatter, a constant argument, and a result that is None."""

    class Tagger(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.words, self.head = torch.nn.Embedding(50, 48), torch.nn.Linear(48, 32)
            self.register_buffer("scale", torch.rand(48), persistent=False)

        def forward(self, tokens, rows, gain=2.0):
            x = self.words(tokens) * self.scale * gain
            cache = torch.zeros(9, 48).index_copy(0, rows, x[0, :2])
            return {"logits": self.head(x.cumsum(1)), "nothing": None, "cache": cache}

    return Tagger().eval()


def exported(torch, model):
    example = torch.randint(50, (2, 5)), torch.tensor([3, 1]), 2.0
    return torch.export.export(model, example, dynamic_shapes=({1: torch.export.Dim("length", min=3)}, None, None))


def test_an_exported_program_keeps_its_names_and_its_dynamic_dimensions(torch):
    main = jit(exported(torch, model := tagger(torch)))
    assert [result.name for result in main._signature.results] == ["logits", "cache"]
    for length in (3, 11):
        tokens, rows = torch.randint(50, (2, length)), torch.tensor([8, 0])
        expected = tuple(value.detach().numpy() for value in model(tokens, rows).values() if value is not None)
        assert_close(main(tokens, rows, 2.0), expected)
        assert_close(main(rows=rows.numpy(), tokens=tokens.numpy()), expected)
    with pytest.raises(BufplanError, match="out of range"):
        main(tokens, torch.tensor([9, 0]))
    with pytest.raises(BufplanError, match=r"still needs \['rows'\] by name, and got \['row'\]"):
        main(tokens, row=rows)


def test_elementwise_ops_on_splats(torch):
    class OnSplats(torch.nn.Module):
        def forward(self, x):
            splats = [torch.ones(3), x.new_full((1,), -2.5).expand(3), torch.full((3,), -2), torch.ones((), dtype=bool)]
            ops = operator.gt, operator.le, operator.eq, operator.mul, lambda a, b: torch.sign(a * b)
            return torch.stack([x + op(splat, number) for splat in splats for op in ops for number in (0, 0.5, 1)])

    x = torch.zeros(3)
    np.testing.assert_array_equal(jit(torch.export.export(OnSplats(), (x,)))(x), OnSplats()(x))


@pytest.mark.parametrize("op", ["index_copy", "index_add"])
def test_a_negative_index_fails_where_it_does_in_pytorch(torch, op):
    class Writer(torch.nn.Module):
        def forward(self, x, rows):
            return getattr(x, op)(0, rows, x[:1])

    x, last = torch.rand(4, 2), torch.tensor([3])
    main = jit(torch.export.export(Writer(), (x, last)))
    assert_close(main(x, last), Writer()(x, last).numpy())
    with pytest.raises(BufplanError, match="out of range"):
        main(x, torch.tensor([-1]))


@pytest.mark.parametrize("chosen", [2, 4])
def test_a_mask_must_choose_as_many_places_as_there_are_values(torch, chosen):
    class Put(torch.nn.Module):
        def forward(self, x, mask, values):
            return x.index_put((mask,), values)

    x, mask, values = torch.zeros(5), torch.arange(5) > 1, torch.tensor([1.0, 2, 3])
    main = jit(torch.export.export(Put(), (x, mask, values)))
    assert main(x, mask, values).tolist() == [0, 0, 1, 2, 3]
    with pytest.raises(BufplanError, match="outside a size of 3"):
        main(x, torch.arange(5) < chosen, values)


def test_views_that_join_and_split_two_dynamic_dimensions(torch):
    class Regrouper(torch.nn.Sequential):
        def forward(self, x):
            return super().forward(x).view(x.shape[1], x.shape[0], 2, 4).cumsum(1)

    model = Regrouper(torch.nn.LayerNorm(12), torch.nn.Linear(12, 8)).eval()
    sizes = {0: torch.export.Dim("batch"), 1: torch.export.Dim("length")}
    program = torch.export.export(model, (torch.rand(2, 5, 12),), dynamic_shapes=(sizes,))
    for call in (program.module(), jit(program)):
        with pytest.raises((AssertionError, BufplanError), match=r"\[0\] % x.*\[1\]\)? != 0"):
            call(torch.rand(4, 1, 12))
    program._guards_code = []  # PyTorch has traced for less than the graph can do.
    main = jit(program)
    for x in (torch.rand(3, 9, 12), torch.rand(1, 4, 12), torch.rand(4, 1, 12)):
        assert_close(main(x), model(x).detach().numpy())


def test_a_pt2_file_in_the_tools(torch, tmp_path):
    torch.export.save(exported(torch, tagger(torch)), path := tmp_path / "model.pt2")
    tool("compile", path, "--shape", "tokens=2x7", "--out-dir", tmp_path)
    header = (tmp_path / "net.h").read_text()
    assert 'arg 0: memref<2x7xi64> "tokens"' in header and "result_logits(" in header
    path.write_bytes(path.read_bytes()[:-999])
    said = tool("report", path, status=1).stderr
    assert "the .pt2 file is damaged" in said and "Traceback" not in said


COMPILES = """
import sys, torch
model = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.ReLU(inplace=True), torch.nn.Linear(16, 3))
compiled = torch.compile(lambda x: model(x).T, backend="bufplan", fullgraph=True, options={"strict_fp": True})
with torch.no_grad():
    for rows in (4, 6, 9):
        model[0].weight += 1
        torch.testing.assert_close(compiled(x := torch.rand(rows, 8)), model(x).T, check_stride=True)
torch.testing.assert_close(*(torch.autograd.grad(y.sum(), model[0].weight) for y in (compiled(x), model(x))))
assert "bufplan.runtime.jit.compiler" in sys.modules
"""


def test_torch_compile_finds_the_backend(torch, tmp_path):
    subprocess.run([sys.executable, "-c", COMPILES], check=True, cwd=tmp_path)


W = np.random.default_rng(0).uniform(-1, 1, (40, 32)).astype(np.float32)


def onnx_model(onnx, op="Relu", domain=""):
    helper, real = onnx.helper, onnx.TensorProto.FLOAT
    nodes = [helper.make_node("MatMul", ["x:0", "w"], ["h"]), helper.make_node(op, ["h"], ["y"], "last", domain=domain)]
    x, y = (helper.make_tensor_value_info(name, real, ["batch", size]) for name, size in (("x:0", 40), ("y", 32)))
    graph = helper.make_graph(nodes, "my graph", [x], [y], [onnx.numpy_helper.from_array(W, "w")])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 11), helper.make_opsetid("mine", 1)])


def test_an_onnx_file_with_its_weights_beside_it(onnx, tmp_path):
    onnx.save(onnx_model(onnx), path := tmp_path / "model.onnx", save_as_external_data=True, location="weights")
    main = jit(path)
    for x in (W[:, :1].T, W[:, :7].T):
        assert_close(main(x), np.maximum(x @ W, 0))
    assert json.loads(tool("report", path, "--shape", "x:0=3x40", "--json").stdout)["arena_bytes"] is not None
    (tmp_path / "weights").unlink()
    with pytest.raises(BufplanError, match="model.onnx: error: cannot read the weights"):
        jit(path)


def test_the_report_names_an_onnx_node(onnx, tmp_path):
    onnx.save(onnx_model(onnx, "Softmax"), path := tmp_path / "model.onnx")
    (result,) = json.loads(tool("report", path, "--no-advice", "--json").stdout)["left_out"]
    assert result["name"].startswith("last: ")
    assert "at batch = 9 " in tool("report", path, "--no-advice", "--at", "batch=9").stdout


def test_the_report_names_a_pytorch_layer(torch, tmp_path):
    model = torch.nn.Sequential()
    for name in ("widen", "narrow"):
        model.add_module(name, torch.nn.Linear(32, 32))
    torch.export.save(torch.export.export(model, (torch.ones(4, 32),)), path := tmp_path / "model.pt2")
    assert "widen" in tool("report", path, "--no-advice").stdout


def test_an_onnx_reshape_that_joins_two_dynamic_dimensions(onnx):
    text = """<ir_version: 8, opset_import: ["" : 17]> net (float[B, L, 4] x) => (float[N, 4] y) {
        sizes = Constant<value = int64[2] {-1, 4}>()
        y = Reshape(x, sizes) }"""
    x = numbers(3, 5, 4)
    assert_close(jit(onnx.parser.parse_model(text).SerializeToString())(x), x.reshape(15, 4))


def test_bad_onnx_files(onnx):
    with pytest.raises(BufplanError, match="damaged or cut short"):
        jit(onnx_model(onnx).SerializeToString()[:-99])
    with pytest.raises(BufplanError, match=r"\(last\):2:0: error: cannot lower 'mine.Mine'"):
        jit(onnx_model(onnx, "Mine", "mine").SerializeToString())


@pytest.mark.parametrize("size", ["4", "N"])
def test_a_backward_slice_that_starts_past_the_end(onnx, size):
    text = f"""<ir_version: 8, opset_import: ["" : 17]> net (float[{size}] x) => (float[{size}] y)
      <int64[1] start = {{99}}, int64[1] end = {{-99}}, int64[1] axis = {{0}}, int64[1] step = {{-1}}>
      {{ y = Slice(x, start, end, axis, step) }}"""
    main = jit(onnx.parser.parse_model(text).SerializeToString())
    assert main(np.arange(4, dtype=np.float32)).tolist() == [3, 2, 1, 0]


def test_the_sign_of_a_constant(onnx):
    text = """<ir_version: 8, opset_import: ["" : 17]> net (float[3] x) => (float[3] y) {
      ones = Constant<value = float[3] {1, 1, 1}>() signs = Sign(ones) y = Add(x, signs) }"""
    assert jit(onnx.parser.parse_model(text).SerializeToString())(np.zeros(3, np.float32)).tolist() == [1, 1, 1]


def parsed(onnx, graph):
    return onnx.parser.parse_model('<ir_version: 8, opset_import: ["" : 20]>' + graph).SerializeToString()


@pytest.mark.parametrize(
    ("node", "valid", "other"),
    [
        ("ConstantOfShape(s)", [2, 3], [4, 5]),
        ("Reshape(x, s)", [2, 3], [3, 2]),
        ("Expand(one, s)", [2, 3], [2, 4]),
        ("Tile(one, s)", [2, 3], [3, 3]),
        ("Slice(x, s, ends)", [0, 0], [0, 1]),
    ],
)
def test_a_declared_size_that_data_decides_is_checked(onnx, node, valid, other):
    graph = f"""net (float[2, 3] x, int64[2] s) => (float[2, 3] y)
      <float[1, 1] one = {{1}}, int64[2] ends = {{9, 9}}> {{ y = {node} }}"""
    main = jit(parsed(onnx, graph))
    assert main(numbers(2, 3), np.array(valid)).shape == (2, 3)
    with pytest.raises(BufplanError, match="'y' is declared with a size of [23] in dimension"):
        main(numbers(2, 3), np.array(other))


def test_a_size_that_is_declared_only_for_a_later_value_gives_way(onnx):
    graph = "net (float n) => (float[2] y) <float zero = {0}, float one = {1}> { r = Range(zero, n, one) y = Neg(r) }"
    assert jit(parsed(onnx, graph))(np.float32(3)).tolist() == [0, -1, -2]


def test_a_checked_size_stays_static(onnx, tmp_path):
    graph = """net (float[9, 4] x, int64[1] at) => (float[1, 4] y) <int64[1] one = {1}, float[1, 4] row> {
      end = Add(at, one) row = Slice(x, at, end) y = Softmax(row) }"""
    (path := tmp_path / "row.onnx").write_bytes(parsed(onnx, graph))
    tool("compile", path, "--out-dir", tmp_path)
    assert jit(path)(np.ones((9, 4), np.float32), np.array([8])).tolist() == [[0.25] * 4]


def test_a_determinant_whose_diagonal_makes_bad_pivots(onnx):
    matrices = np.array([[[corner, 1, 2], [1, 1, 3], [4, -3, 8]] for corner in (0, 1e-9, 7)] + [[[0, 1, 2]] * 3], "f")
    main = jit(parsed(onnx, "net (float[N, 3, 3] x) => (float[N] y) { y = Det(x) }"))
    assert_close(main(matrices), np.linalg.det(matrices))


def test_a_missing_extra_gives_its_command(monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    for data, extra in ((b"\x08\x07\x12", "onnx"), (b"PK\3\4", "torch"), (b'"stablehlo.abs"() : () -> ()', "jax")):
        with pytest.raises(BufplanError, match=rf"in your clone of bufplan, run pip install '\.\[{extra}\]'"):
            jit(data)


def numbers(*shape):
    return np.random.default_rng(sum(shape)).uniform(-1, 1, shape).astype(np.float32)


def check_jax(jax, function, *arguments, **settings):
    main = jit(jax.jit(function, **settings).lower(*arguments), donate=True)
    expected = [*map(np.array, jax.tree.leaves(jax.jit(function)(*arguments)))]
    got = main(*arguments)
    got = got if isinstance(got, tuple) else (got,)
    assert [value.dtype for value in got] == [value.dtype for value in expected]
    assert_close(got, tuple(expected))
    return main, got


def test_a_jax_mlp_with_nested_and_unused_arguments(jax):
    def mlp(layers, unused, x):
        for layer in layers:
            x = jax.nn.gelu(x @ layer["w"] + layer["b"])
        return jax.nn.softmax(x), x.argmax(1).astype(np.uint8)

    layers = [{"w": numbers(m, n), "b": numbers(n)} for m, n in ((12, 40), (40, 5))]
    main, _ = check_jax(jax, mlp, layers, np.ones(2, np.int32), numbers(7, 12))
    assert main._signature.arguments[-1].name == "x"


def test_jax_special_functions_and_python_scalars(jax):
    def special(x, gain, shift):
        return jax.nn.gelu(x * gain, approximate=False) + shift, jax.numpy.square(x) + jax.numpy.sinh(x)

    main, _ = check_jax(jax, special, numbers(3, 5), 2.0, -3)
    with pytest.raises(BufplanError, match="expected a scalar of type"):
        main(numbers(3, 5), 2.0, 0.5)


def test_a_jax_cnn(jax):
    def cnn(x, first, second):
        layout = "NHWC", "HWIO", "NHWC"
        x = jax.nn.relu(jax.lax.conv_general_dilated(x, first, (1, 1), "SAME", dimension_numbers=layout))
        x = jax.lax.reduce_window(x, -np.inf, jax.lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
        return jax.lax.conv_general_dilated(x, second, (2, 2), "SAME", dimension_numbers=layout).mean((1, 2))

    check_jax(jax, cnn, numbers(2, 12, 12, 3), numbers(3, 3, 3, 8), numbers(3, 3, 8, 4))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("reverses", [False, True])
def test_a_nan_does_not_pass_through_the_gaps_of_a_dilated_kernel(jax, dtype, reverses):
    def convolve(image, kernel):
        return jax.lax.conv_general_dilated(image, kernel, (2, 1), "VALID", None, (3, 2), feature_group_count=2)

    image, kernel = numbers(2, 4, 9, 7).astype(dtype), numbers(6, 2, 3, 2).astype(dtype)
    image[0, 0, 3, 1] = np.nan
    text = jax.jit(convolve).lower(image, kernel).as_text()
    assert "reverse = [false, false]" in text
    got = jit(text.replace("reverse = [false", f"reverse = [{str(reverses).lower()}"))(image, kernel)
    expected = np.array(convolve(image, kernel[:, :, ::-1] if reverses else kernel), np.float32)
    np.testing.assert_allclose(got.astype(np.float32), expected, atol=0.02)


def test_zeros_that_the_user_has_put_into_a_kernel_are_terms(jax):
    def convolve(image, kernel):
        spread = jax.lax.pad(kernel, 0.0, [(0, 0, 0), (0, 0, 0), (0, 0, 1)])
        return jax.lax.conv_general_dilated(image, spread, (1,), "VALID")

    image, kernel = np.array([[[1, np.nan, 1, 1, 1]]], np.float32), np.ones((1, 1, 2), np.float32)
    np.testing.assert_array_equal(jit(jax.jit(convolve).lower(image, kernel))(image, kernel), [[[np.nan, np.nan, 2]]])


def test_a_jax_decode_loop_updates_its_donated_cache(jax):
    def decode(cache, x, w, steps):
        def step(i, state):
            cache, x, counts = state
            x = jax.lax.cond(i % 2 == 0, lambda x: jax.numpy.tanh(x @ w), lambda x: x + cache.sum(0), x)
            return jax.lax.dynamic_update_slice(cache, x[None], (i, 0)), x, counts.at[x.argmax()].add(1)

        return jax.lax.fori_loop(0, steps, step, (cache, x, jax.numpy.zeros(8, np.int32)))

    cache = numbers(600, 8) / 100
    main, results = check_jax(jax, decode, cache, numbers(8), numbers(8, 8), np.array(5, np.int32), donate_argnums=0)
    assert results[0] is cache and main.last_call.peak_bytes < cache.nbytes


def test_a_jax_scan_updates_each_layer_in_the_trip_that_makes_its_gradient(jax):
    def step(weights, x):
        def layer(x, w):
            return jax.numpy.tanh(w @ x), jax.numpy.outer(x, x)

        return weights - 0.1 * jax.lax.scan(layer, x, weights)[1]

    weights = numbers(16, 32, 32) / 8
    main, _ = check_jax(jax, step, weights, numbers(32), donate_argnums=0)
    assert main.last_call.peak_bytes < weights.nbytes / 4


def test_jax_scatters_and_switches(jax):
    def scatters(x, at, rows):
        each = jax.vmap(lambda row, i: row.at[i].max(0.5))(x[:4], at)
        window = x.at[at, 1:4].mul(2.0)
        chosen = jax.vmap(lambda i: i)(jax.lax.switch(at[0], [lambda v: v, lambda v: -v, lambda v: v * v], x))
        return x.at[at].add(rows), x.at[at, at].set(7.0), x.at[:, at[:2]].set(1.0), each, window, chosen

    check_jax(jax, scatters, numbers(6, 5), np.array([4, -1, 99, 4], np.int32), numbers(4, 5))


def test_stablehlo_text_in_the_tools(jax):
    text = jax.jit(lambda x: (x * 2).sum()).lower(numbers(3)).as_text()
    assert "result 0: float32[] 6." in tool("run", "--input=1", stdin=text).stdout
    spectra = jax.jit(lambda x: jax.numpy.fft.rfft(x)).lower(numbers(4))
    with pytest.raises(BufplanError, match=r"test_importers.py:\d+:\d+: error: cannot lower 'stablehlo.fft'"):
        jit(spectra)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "uint8"])
def test_jax_sorts(jax, dtype):
    def sorts(x):
        both = jax.lax.sort((x, x[::-1]), 0, num_keys=2)
        return (
            jax.numpy.sort(x),
            jax.numpy.argsort(x, 0, descending=True),
            jax.lax.top_k(x, 3),
            both,
            jax.numpy.nonzero(x[0] > 99, size=4),
        )

    x = (np.abs(numbers(5, 9)) * 5).astype(int).astype(dtype) * np.array(50, dtype)
    for got, expected in zip(jit(jax.jit(sorts).lower(x))(x), jax.tree.leaves(sorts(x)), strict=True):
        np.testing.assert_array_equal(got, expected)


def test_random_numbers_are_jaxs(jax):
    def draw(key):
        first, second = jax.random.split(key)
        exact = jax.random.bits(first, (9,)), jax.random.randint(second, (9,), -5, 99), jax.random.permutation(key, 20)
        return (
            *exact,
            jax.random.uniform(first, (3, 4)),
            jax.random.normal(second, (9,)),
            jax.random.categorical(key, numbers(4, 6)),
        )

    check_jax(jax, draw, np.asarray(jax.random.PRNGKey(7)))
    main = jit(jax.jit(draw).lower(key := jax.random.key(3)))
    np.testing.assert_array_equal(main(key)[0], draw(key)[0])

import gc
from concurrent.futures import ThreadPoolExecutor

import models
import numpy as np
import pytest
from mlir import ir
from support import ROOT, assert_close, transform

from bufplan.runtime import BufplanError, jit
from bufplan.runtime.host import heap

MODELS = ROOT / "examples" / "models"
TWICE = "func.func @main(%a: {0}) -> {0} {{\n%b = arith.{1} %a, %a : {0}\nreturn %b : {0}\n}}"
CHECKED = """
func.func private @check(%i: index) {
  %n = arith.constant 4 : index
  %ok = arith.cmpi ult, %i, %n : index
  cf.assert %ok, "too far"
  return
}
func.func @main(%i: index) -> memref<?xf32> {
  %a = memref.alloc(%i) : memref<?xf32>
  %f = func.constant @check : (index) -> ()
  func.call_indirect %f(%i) : (index) -> ()
  return %a : memref<?xf32>
}"""


@pytest.mark.parametrize(("element", "dtype"), [("f16", "float16"), ("f64", "float64"), ("i8", "int8"), ("i1", "bool")])
def test_dtypes_and_strides(element, dtype):
    op = {"f": "addf", "i": "ori" if element == "i1" else "addi"}[element[0]]
    array = (np.arange(120).reshape(10, 12) % 7).astype(dtype)[::-2, ::3].T
    np.testing.assert_array_equal(jit(TWICE.format(f"tensor<?x5x{element}>", op))(array), array + array, strict=True)


def test_scalars_and_several_results():
    types = "i1, i32, index, f16, f64, complex<f32>, tensor<f32>"
    arguments = ", ".join(f"%a{i}: {t}" for i, t in enumerate(types.split(", ")))
    main = jit(
        f"func.func @main({arguments}) -> ({types}) {{ return {', '.join(f'%a{i}' for i in range(7))} : {types} }}"
    )
    values = (True, -5, 2**40, 1.5, 0.1, 1 + 2j, np.float32(3))
    assert main(*values) == values


def test_sources():
    text = TWICE.format("f32", "addf")
    module = ir.Module.parse(text, ir.Context())
    before = str(module)
    assert [jit(source)(2) for source in ("\ufeff" + text.replace("\n", "\r\n"), module)] == [4, 4]
    assert str(module) == before


def test_a_written_argument_is_written_back():
    main = jit(
        "func.func @main(%a: memref<3xf32>, %x: f32) { linalg.fill ins(%x : f32) outs(%a : memref<3xf32>)\nreturn }"
    )
    array = np.zeros(6, np.float32)
    assert main(array[::2], 1) is None and array.tolist() == [1, 0] * 3
    array.flags.writeable = False
    with pytest.raises(BufplanError, match="read-only"):
        main(array[:3], 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "takes 1 arguments"),
        ((np.zeros(4),), "expected dtype float32"),
        ((np.zeros(5, np.float32),), "shape"),
        (("x",), "argument 0"),
    ],
)
def test_wrong_arguments(arguments, message):
    with pytest.raises(BufplanError, match=message):
        jit(TWICE.format("tensor<4xf32>", "addf"))(*arguments)


def test_results_are_freed_with_their_arrays_and_on_failure():
    main = jit(CHECKED)
    gc.collect()
    live = len(heap._live)
    view = main(3)[1:]
    assert len(heap._live) == live + 1
    del view
    with pytest.raises(BufplanError, match="<string>:5:3: error: assertion failed: too far"):
        main(4)
    with pytest.raises(BufplanError, match="out of memory"):
        main(2**60)
    assert len(heap._live) == live


def test_a_double_free_is_reported():
    free = "memref.dealloc %a : memref<f32>\n"
    text = f"func.func @main(%x: memref<f32>) {{ %a = memref.alloc() : memref<f32>\nmemref.copy %a, %x : memref<f32> to memref<f32>\n{free * 2}return }}"
    with pytest.raises(BufplanError, match="freed memory twice"):
        jit(text, pipeline="")(np.zeros((), np.float32))


def test_threads():
    main = jit(ROOT / "examples" / "mlp.mlir")
    rng = np.random.default_rng(0)
    w1, w2, w3 = (rng.normal(size=shape).astype(np.float32) for shape in ((16, 256), (256, 256), (256, 4)))
    batches = rng.normal(size=(200, 32, 16)).astype(np.float32)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda x: main(x, w1, w2, w3), batches))
    assert_close(np.stack(results), np.maximum(np.maximum(batches @ w1, 0) @ w2, 0) @ w3)
    assert 0 < main.arena_bytes < 2 * 32 * 256 * 4


def test_declared_bounds_are_checked():
    text = (ROOT / "tests" / "cases" / "dynamic_sizes.mlir").read_text()
    whole = "bufplan-optimize{raise-loops=false}"
    free = jit(text, pipeline=whole)
    assert (free.arena_bytes, free.arena_bytes_for(True, 2)) == (None, 3 * 8192)
    main = jit(text.replace("%n: index)", "%n: index {bufplan.max = 5})"), pipeline=whole)
    assert (main.arena_bytes, main(True, 5)) == (49152, -5188118638070168064)
    with pytest.raises(BufplanError, match="argument 1 is above its declared bound of 5"):
        main(True, 6)


def test_embedded_weights_stay_constants():
    weights = np.arange(2048, dtype=np.float32)
    text = f"""
    func.func @main(%x: tensor<2048xf32>) -> tensor<2048xf32> {{
      %w = arith.constant dense_resource<w> : tensor<2048xf32>
      %v = arith.constant dense<"0x{weights.tobytes().hex()}"> : tensor<2048xf32>
      %y = arith.addf %x, %w : tensor<2048xf32>
      %z = arith.mulf %y, %v : tensor<2048xf32>
      return %z : tensor<2048xf32>
    }}
    {{-# dialect_resources: {{ builtin: {{ w: "0x04000000{weights.tobytes().hex()}" }} }} #-}}"""
    main = jit(text)
    assert main.arena_bytes == 0 and [region.size for region in main._code.regions[1:]] == [2 * weights.nbytes]
    np.testing.assert_array_equal(main(weights), 2 * weights * weights)


@pytest.mark.parametrize(("name", "limit"), [("resnet18", 5629792 // 2), ("bert", 2555904 // 2)])
def test_models(name, limit):
    main, arguments = jit(MODELS / name / "model.mlir"), models.inputs(MODELS / name)
    assert models.error(MODELS / name, main(*arguments)) <= 1e-4
    assert main.last_call == (1, main.arena_bytes, 0) and main.arena_bytes <= limit
    assert all(map(np.array_equal, arguments, models.inputs(MODELS / name)))


def test_a_bufferized_model_gains_too():
    text = transform((MODELS / "resnet18" / "model.mlir").read_text(), "bufferize")
    reused, planned = (jit(text, pipeline=pipeline) for pipeline in ("buffer-reuse", "bufplan-optimize"))
    for main in (reused, planned):
        assert models.error(MODELS / "resnet18", main(*models.inputs(MODELS / "resnet18"))) <= 1e-4
    assert planned.arena_bytes < 0.8 * jit(text, pipeline="plan-memory").arena_bytes


def test_a_dynamic_model_at_other_lengths():
    path, (tokens, *weights) = MODELS / "bert_dynamic" / "model.mlir", models.inputs(MODELS / "bert_dynamic")
    planned, plain = jit(path), jit(path, pipeline="")
    assert models.error(path.parent, planned(tokens, *weights)) <= 1e-4
    for length in (1, 37, 200):
        arguments = np.resize(tokens, (1, length)), *weights
        assert_close(planned(*arguments), plain(*arguments))
        assert planned.last_call == (1, planned.arena_bytes_for(*arguments), 0)

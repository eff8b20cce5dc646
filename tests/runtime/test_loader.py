"""`--emit shared` needs no C compiler, and gives one file that both `load` and a C linker take."""

import os
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import ml_dtypes
import numpy as np
import pytest
from support import assert_close, require, tool
from test_aot import MLP, STREAMING, run_mlp
from test_weights import EXPECTED, IDS, MODEL, SECOND, UPDATES

from bufplan.runtime import BufplanError, JitFunction, load
from bufplan.runtime.host import cpu
from bufplan.runtime.llvm.target import Target


def shared(folder, text, *flags):
    tool("compile", "-", "--emit", "shared", "--out-dir", folder, *flags, stdin=text, env=os.environ | {"PATH": ""})
    return folder / "net.so"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return shared(tmp_path_factory.mktemp("model"), MODEL)


def test_it_has_the_checks_of_jit(model):
    main = load(model)
    assert isinstance(main, JitFunction) and main.arena_bytes
    with ThreadPoolExecutor(3) as pool:
        for result in pool.map(main, [IDS] * 6):
            assert_close(result, EXPECTED)
    with pytest.raises(BufplanError, match="reaches outside a size of 4000"):
        main(IDS + 1)
    with pytest.raises(BufplanError, match="argument 0 of @main"):
        main(IDS.astype(np.float32))


def test_it_needs_only_numpy(model):
    script = f"import sys, bufplan.runtime as r; r.load({str(model)!r}); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    packages = {name.partition(".")[0] for name in loaded if not name.startswith("_")} - sys.stdlib_module_names
    assert packages == {"bufplan", "numpy"}


@pytest.mark.parametrize("flags", ["--threads 2", "--page-weights", "--io-in-arena", "--memory-limit 1MiB"])
def test_with_each_other_option(tmp_path, flags):
    assert_close(load(shared(tmp_path, MODEL, *flags.split()))(IDS), EXPECTED)


def test_donation(tmp_path):
    state = np.ones(64, np.float32)
    new, y = load(shared(tmp_path, UPDATES, "--donate=0"))(state)
    assert np.shares_memory(new, state) and (state == 2).all()
    assert_close(y, 2 * SECOND.sum(1))


ENTRIES = """memref.global "private" @calls : memref<i32> = dense<5>
func.func @twice(%x: tensor<?xbf16> {bufplan.name = "x"}) -> tensor<?xbf16> {
  %y = arith.addf %x, %x : tensor<?xbf16>
  return %y : tensor<?xbf16>
}
func.func @count(%step: i32) -> i32 {
  %calls = memref.get_global @calls : memref<i32>
  %old = memref.load %calls[] : memref<i32>
  %new = arith.addi %old, %step : i32
  memref.store %new, %calls[] : memref<i32>
  return %new : i32
}"""


def test_entries_names_sizes_and_variables_of_its_own(tmp_path):
    path = shared(tmp_path, ENTRIES, "-e", "twice", "-e", "count")
    first, second = load(path), load(str(path))
    assert first["twice"](x=np.arange(7).astype(ml_dtypes.bfloat16)).tolist() == [*range(0, 14, 2)]
    assert [first["count"](1), first["count"](1), second["count"](1)] == [6, 7, 6]


def test_paged_weights_of_another_compile(tmp_path):
    path, weights = shared(tmp_path, MODEL, "--page-weights"), tmp_path / "net.weights"
    weights.write_bytes(b"\1" + weights.read_bytes()[1:])
    with pytest.raises(BufplanError, match="net.weights: error: these paged weights are not those"):
        load(path)
    weights.unlink()
    with pytest.raises(BufplanError, match="net.weights: error: cannot read the file"):
        load(path)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda data: data[:-12] + struct.pack("<I", 2) + data[-8:], "has format 2, and this release reads up to 1"),
        (lambda data: data[:9000] + bytes([data[9000] ^ 1]) + data[9001:], "damaged"),
        (lambda data: data[:-1], "not a compiled model"),
        (lambda data: b"", "not a compiled model"),
    ],
)
def test_a_file_that_it_must_refuse(model, tmp_path, change, said):
    (path := tmp_path / "other.so").write_bytes(change(model.read_bytes()))
    with pytest.raises(BufplanError, match=f"other.so: error: .*{said}"):
        load(path)


def test_a_wrong_argument(tmp_path):
    for wrong, said in (b"bytes", "takes the path"), (tmp_path, "cannot read"), (tmp_path / "none", "cannot read"):
        with pytest.raises(BufplanError, match=said):
            load(wrong)


def test_code_for_another_cpu(tmp_path):
    path = shared(tmp_path, MODEL, "--target", "x86_64-linux-gnu", "--cpu", "x86-64-v3")
    with mock.patch.object(cpu, "machine", lambda: "aarch64"), pytest.raises(BufplanError, match="is for x86_64"):
        load(path)
    old = {"machine": lambda: "x86_64", "identity": lambda: {"flags": "pni ssse3 sse4_1 sse4_2 popcnt avx"}}
    with mock.patch.multiple(cpu, **old), pytest.raises(BufplanError, match="this one lacks movbe, avx2, fma"):
        load(path)


@pytest.mark.parametrize(
    ("triple", "name", "has", "lacks"),
    [
        ("x86_64", "x86-64", set(), {"sse3", "avx"}),
        ("x86_64", "haswell", {"avx2", "fma", "bmi2"}, {"avx512f", "adx"}),
        ("aarch64", "cortex-a53", {"neon"}, {"dotprod", "lse", "sve"}),
        ("aarch64", "neoverse-v1", {"neon", "dotprod", "sve", "i8mm"}, {"sve2"}),
    ],
)
def test_what_a_named_cpu_needs(triple, name, has, lacks):
    needed = {*Target.choose(f"{triple}-linux-gnu", name, None).needs.features}
    assert has <= needed and not lacks & needed


@pytest.mark.parametrize(
    ("flags", "compiler", "emulator"),
    [
        ("", "cc", ""),
        ("--threads 2", "cc", ""),
        ("--target aarch64-linux-gnu", "aarch64-linux-gnu-gcc", "qemu-aarch64 -L /usr/aarch64-linux-gnu"),
    ],
)
def test_c_links_against_it(tmp_path, flags, compiler, emulator):
    require(compiler, *emulator.split()[:1])
    shared(tmp_path, MLP.read_text(), *flags.split())
    (tmp_path / "main.c").write_text(STREAMING)
    subprocess.run([compiler, "main.c", tmp_path / "net.so", "-o", "main"], cwd=tmp_path, check=True)
    run_mlp([*emulator.split(), tmp_path / "main"])

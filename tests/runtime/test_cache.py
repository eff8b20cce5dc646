"""The cache saves time, and can never change a result."""

import errno
import os
import pty
import random
import shutil
import signal
import subprocess
import sys
import time
from unittest import mock

import numpy as np
import pytest
from support import assert_close, needs, tool

from bufplan.base import extensions, progress
from bufplan.base.errors import collecting
from bufplan.runtime import BufplanError, jit
from bufplan.runtime.cache import folder as cache_folder
from bufplan.runtime.cache import keys
from bufplan.runtime.host import cpu

X = np.arange(2048, dtype=np.float32)
COMPILER = ("mlir", "llvmlite", "numba", "onnx", "torch_mlir", "bufplan.dialect")


def program(factor):
    digits = (factor * X).tobytes().hex()
    return f"""func.func @main(%x: tensor<2048xf32>) -> tensor<2048xf32> {{
      %w = arith.constant dense<"0x{digits}"> : tensor<2048xf32>
      %y = arith.addf %x, %w : tensor<2048xf32>
      return %y : tensor<2048xf32>
    }}"""


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("BUFPLAN_CACHE_DIR", str(folder := tmp_path / "cache"))
    monkeypatch.delenv("BUFPLAN_CACHE_SIZE")
    monkeypatch.setattr(keys, "extensions", dict)  # Other tests have declared ops and passes in this process.
    return folder


@pytest.fixture
def path(tmp_path):
    (path := tmp_path / "model.mlir").write_text(program(1))
    return path


def compiles(source, factor=1, **options):
    """Whether it had to. The result is right either way."""
    stages = []
    np.testing.assert_array_equal(jit(source, progress=stages.append, **options)(X), X + factor * X)
    return bool(stages)


def warnings_of(source):
    with collecting() as said:
        assert compiles(source)
    return " ".join(diagnostic.message for diagnostic in said)


def entries(cache):
    return sorted(cache.glob("*.entry"))


def python(script, *arguments):
    """Returns the parts of the compiler that it has loaded."""
    script += f"\nimport sys; print(*({{*sys.modules}} & {{*{COMPILER}}}))"
    return subprocess.check_output([sys.executable, "-c", script, *map(str, arguments)], text=True).split()


# The key


@pytest.mark.parametrize(
    "options", [{"strict_fp": True}, {"threads": 2}, {"page_weights": True}, {"pipeline": ""}, {"shapes": {0: [2048]}}]
)
def test_each_option_is_part_of_the_key(path, options):
    assert [compiles(path), compiles(path), compiles(path, **options), compiles(path, **options)] == [1, 0, 1, 0]


def test_a_file_that_keeps_its_size_and_date(path):
    status = path.stat()
    assert compiles(path)
    path.write_text(program(2))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert path.stat().st_size == status.st_size and compiles(path, 2)


def test_external_data_that_keeps_its_size_and_date(tmp_path):
    onnx = needs("onnx", "onnx")
    ends = ([onnx.helper.make_tensor_value_info(name, 1, X.shape)] for name in "xy")
    add = onnx.helper.make_node("Add", ["x", "w"], ["y"])
    model = onnx.helper.make_model(onnx.helper.make_graph([add], "net", *ends, [onnx.numpy_helper.from_array(X, "w")]))
    onnx.save(model, path := tmp_path / "model.onnx", save_as_external_data=True, location="data")
    status = (data := tmp_path / "data").stat()
    assert compiles(path) and not compiles(path)
    data.write_bytes((3 * X).tobytes())
    os.utime(data, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert compiles(path, 3)
    data.unlink()
    with pytest.raises(BufplanError, match="cannot read the weights"):
        jit(path)


@pytest.mark.parametrize(
    ("owner", "name", "other"),
    [
        (cpu, "identity", lambda: {"flags": "sse2"}),
        (keys, "_install", lambda: "0"),
        (keys, "extensions", lambda: {1: 2}),
    ],
    ids=["cpu", "source", "declared ops"],
)
def test_so_are_the_machine_and_the_install(path, owner, name, other):
    assert compiles(path)
    with mock.patch.object(owner, name, other):
        assert compiles(path)


def test_what_cannot_be_keyed_is_not_cached(path, cache, capfd):
    from bufplan.pipelines.named import Optimize

    with mock.patch.object(keys, "extensions", extensions.extensions), mock.patch.dict(extensions._ADDED):
        extensions.note_extension("pass mine")
        assert compiles(path)
    assert compiles(path, pipeline=Optimize()) and compiles(path, cache=False)
    assert compiles(path, pipeline="bufferize,print-userange") and "@main" in "".join(capfd.readouterr())
    assert not entries(cache)


def test_a_copy_gets_the_same_remarks_and_errors_with_its_own_name(tmp_path):
    text = """func.func @main(%x: tensor<4xf32>, %i: index) -> f32 {
      %y = tensor.extract %x[%i] : tensor<4xf32>
      return %y : f32
    }"""
    for name in ("a.mlir", "b.mlir"):
        (tmp_path / name).write_text(text)
        with pytest.raises(BufplanError, match=f"{name}:2:.*reaches outside"):
            jit(tmp_path / name, progress=(stages := []).append)(X[:4], 4)
    assert not stages


# A hit


def test_a_hit_loads_no_compiler(path):
    script = (
        f"from bufplan.runtime import jit\nassert jit({program(1)!r})(__import__('numpy').ones(2048, 'f4'))[2] == 3"
    )
    assert python(script) and not python(script)


@pytest.mark.parametrize("command", ["compile --emit shared --emit asm", "run --random-inputs", "report --json r.json"])
def test_nor_in_the_tools(path, tmp_path, command):
    name, *flags = command.split()
    script = f"import os, sys\nfrom bufplan.tools.{name} import main\nos.chdir(sys.argv.pop(1))\nmain()"
    folders = [tmp_path / "first", tmp_path / "later"]
    said = [python(script, folder.mkdir() or folder, path, *flags) for folder in folders]
    assert "mlir" in said[0] and not {"mlir", "llvmlite", "numba"} & {*said[1]}
    first, later = ({file.name: file.read_bytes() for file in folder.iterdir()} for folder in folders)
    assert first == later


TORCH = """
import sys, torch
from bufplan.runtime import jit
torch.manual_seed(int(sys.argv[1]))
model, x = torch.nn.Sequential(torch.nn.Linear(40, 48), torch.nn.Tanh()).requires_grad_(False), torch.ones(3, 40)
for function in torch.compile(model, backend="bufplan"), jit(torch.export.export(model, (x,))):
    torch.testing.assert_close(torch.as_tensor(function(x)), model(x))
"""


def test_nor_for_pytorch_unless_a_weight_has_changed():
    needs("torch", "torch")
    assert ["mlir" in python(TORCH, seed) for seed in (0, 0, 1)] == [True, False, True]


def test_jax_with_other_constants_or_another_tree():
    jax = needs("jax", "jax")
    assert [compiles(jax.jit(lambda x, f=f: x + f * X).lower(X), f) for f in (1, 2, 2)] == [1, 1, 0]
    assert_close(jit(jax.jit(lambda pair: pair["a"] - pair["b"]).lower({"a": X, "b": X}))({"b": X, "a": 3 * X}), 2 * X)


# Accidents


def test_an_entry_that_is_damaged_anywhere_is_never_run(path, cache):
    assert compiles(path)
    (entry,), rng = entries(cache), random.Random(0)
    whole = entry.read_bytes()
    flips = (0, *rng.sample(range(len(whole)), 3), *range(len(whole) - 24, len(whole), 4))
    versions = [b"", whole[:-1], whole[1:], *(whole[:i] + bytes([whole[i] ^ 1]) + whole[i + 1 :] for i in flips)]
    for damaged in versions:
        entry.write_bytes(damaged)
        assert compiles(path)
    assert not compiles(path)


def test_nor_is_that_of_another_key(path, cache):
    assert compiles(path)
    (first,) = entries(cache)
    assert compiles(program(2), 2)
    shutil.copy(*({*entries(cache)} - {first}), first)
    assert compiles(path)


CHILD = """
import pathlib, sys, time, numpy as np
from bufplan.base.weights import Image
from bufplan.runtime import jit
def slowly(image, chunks=Image.chunks):
    for chunk in chunks(image):
        print(flush=True)
        time.sleep(0.05)
        yield chunk
Image.chunks = slowly
assert jit(pathlib.Path(sys.argv[1]))(np.ones(2048, "f4"))[2] == 3
"""


def start(path):
    return subprocess.Popen([sys.executable, "-c", CHILD, path], stdout=subprocess.PIPE)


@pytest.mark.parametrize("seed", range(6))
def test_a_compile_that_is_killed(path, cache, seed):
    """Half of them die while the entry is being written."""
    with start(path) as child:
        if seed % 2:
            child.stdout.readline()
        time.sleep(random.Random(seed).uniform(0, 0.1 if seed % 2 else 1))
        child.send_signal(signal.SIGKILL)
    with mock.patch.object(cache_folder, "_UNLOCKED", -1):
        was_lost = compiles(path)
    assert not compiles(path) and not (was_lost and [*cache.glob("*.part")])


def test_compiles_that_race(path, cache):
    children = [start(path) for _ in range(4)]
    assert not any((child.communicate(), child.returncode)[1] for child in children)
    assert len([*cache.iterdir()]) == 1 and not compiles(path)


# The folder


def test_only_the_owner_may_write(path, cache):
    assert compiles(path)
    (entry,) = entries(cache)
    assert (cache.stat().st_mode & 0o777, entry.stat().st_mode & 0o777) == (0o700, 0o600)
    entry.chmod(0o620)
    assert compiles(path) and not compiles(path)
    with mock.patch.object(os, "geteuid", lambda: 12345):
        assert "others may write" in warnings_of(path)
    cache.chmod(0o702)
    assert compiles(path)


def test_the_least_recently_used_make_room_and_go_on_running(cache, monkeypatch):
    running = jit(program(1))
    (mine := cache / "notes.txt").write_text("not an entry")
    monkeypatch.setenv("BUFPLAN_CACHE_SIZE", str(5 * entries(cache)[0].stat().st_size // 2))
    for factor, is_missing in [(2, 1), (3, 1), (2, 0), (1, 1), (2, 0), (3, 1)]:
        time.sleep(0.02)  # A file's time is as coarse as that.
        assert compiles(program(factor), factor) == is_missing
        assert len(entries(cache)) == 2 and (running(X) == 2 * X).all()
    assert mine.exists()


def test_a_model_that_is_larger_than_the_cache(path, cache, monkeypatch):
    monkeypatch.setenv("BUFPLAN_CACHE_SIZE", "4KiB")
    assert "BUFPLAN_CACHE_SIZE is 4,096" in warnings_of(path) and not entries(cache)
    monkeypatch.setenv("BUFPLAN_CACHE_SIZE", "much")
    with pytest.raises(BufplanError, match="BUFPLAN_CACHE_SIZE"):
        jit(path)


@pytest.mark.parametrize("number", [errno.ENOSPC, errno.EROFS])
def test_a_folder_that_is_full_or_read_only_costs_only_time(path, cache, number):
    assert compiles(program(2), 2)
    failure = OSError(number, os.strerror(number))
    with mock.patch.object(os, "replace", side_effect=failure), mock.patch.object(os, "utime", side_effect=failure):
        assert os.strerror(number) in warnings_of(path) and not compiles(program(2), 2)
    assert len([*cache.iterdir()]) == 1


def test_a_folder_that_cannot_be_made(path, monkeypatch):
    monkeypatch.setenv("BUFPLAN_CACHE_DIR", str(path / "cache"))
    assert "nothing is cached" in warnings_of(path)


def test_no_cache(path, cache):
    tool("run", path, "--random-inputs", "--no-cache")
    assert not cache.exists()


# Progress


def test_a_terminal_shows_the_stage_of_a_long_compile_and_nothing_else_does(path, capfd, monkeypatch):
    monkeypatch.setattr(progress, "_QUIET", 0)
    monkeypatch.setattr(progress, "_TICK", 0.005)
    jit(path, cache=False)
    assert not capfd.readouterr().err
    screen, terminal = pty.openpty()
    with open(terminal, "w") as stream, mock.patch.object(sys, "stderr", stream):
        jit(path, cache=False)
        shown = os.read(screen, 1 << 16)
    os.close(screen)
    assert b"optimizing... (0 s)" in shown

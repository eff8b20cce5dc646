"""Quantized models as firmware on emulated boards, built by examples/cortex_m."""

import json
import math
import re
import subprocess

import numpy as np
import pytest
from support import BIN, ROOT, require, tool

quantized = pytest.importorskip("quantized", reason="needs the extra `micro`", exc_type=ImportError)
boards = pytest.importorskip("boards")

EXAMPLE, BUILT = ROOT / "examples" / "cortex_m", "bufplan/net"
M4 = "--target", "thumbv7em-none-eabihf", "--cpu", "cortex-m4", "--io-in-arena"
OWN_INSTRUCTIONS = {"m0": {"muls"}, "m4": {"smlad", "sxtb16"}, "m7": {"smlad"}, "m55": {"vmlava.s8", "vmulh.s32"}}


def run_firmware(model, shape, core, folder):
    """Asserts that it prints what tflite-micro gives. Returns all that `make` printed."""
    require(*boards.tools_for(core))
    settings = f"MODEL={model}", f"CORE={core}", f"OUT={folder}", f"COMPILE={BIN / 'bufplan-compile'}"
    done = subprocess.run(["make", "-s", "-C", EXAMPLE, *settings], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    sensor = (np.arange(math.prod(shape)) ** 2 // 7 % 101 - 50).astype(np.int8).reshape(shape)
    (expected,) = quantized.reference(model.read_bytes(), [sensor])
    assert [*map(int, re.search("output:(.*)", done.stdout)[1].split())] == expected.ravel().tolist()
    assert len(np.unique(expected)) > 3
    return done.stdout


def test_the_example(tmp_path):
    net = quantized.Net()
    assert (EXAMPLE / "model.tflite").read_bytes() == net.file(quantized.keyword_spotter(net))
    said = run_firmware(EXAMPLE / "model.tflite", net.inputs[0].shape, "m4", tmp_path)
    printed = {name: int(size.replace(",", "")) for name, size in re.findall(r"(\w+): ([\d,]+) bytes", said)}
    table = subprocess.check_output(["arm-none-eabi-size", "-A", tmp_path / BUILT / "net.o"], text=True)
    for name, section in (("code", "text"), ("constants", "rodata")):
        assert printed[name] == sum(map(int, re.findall(rf"(?m)^\.{section}\S* +(\d+)", table)))
    assert printed["arena"] < 25 * 5 * 24, "less than one layer's output"
    assert re.search(r"class \d, with a score of \d+%", said) and 0 < printed["stack"] <= 1024
    assert "#define NET_ARENA_ALIGNMENT 4\n" in (tmp_path / BUILT / "net.h").read_text()


def awkward(net):
    """Each kind of kernel, with rests along every loop. Nothing averages its errors away."""
    x = net.conv(net.input(1, 29, 23, 3), 11, 3, 2, activation="relu6")
    y = net.conv(net.depthwise(net.conv(x, 37), 3), 11, activation=None)
    x = net.pool(net.add(x, y), "MAX", 3, 1, "same")
    x = net.conv(net.depthwise(x, 5, 2, multiplier=2, activation=None), 19, (2, 3), dilation=2)
    x = net.conv(net.pool(x, "AVERAGE", 2, 1), 7, 3, activation=None)
    return net.reshape(net.dense(net.reshape(x, 5, math.prod(x.shape) // 5), 51), 1, 255)


@pytest.mark.parametrize("core", OWN_INSTRUCTIONS)
def test_each_core_is_exact_with_its_own_instructions(core, tmp_path):
    net = quantized.Net()
    (model := tmp_path / "model.tflite").write_bytes(net.file(awkward(net)))
    run_firmware(model, net.inputs[0].shape, core, tmp_path)
    listing = subprocess.check_output(
        ["arm-none-eabi-objdump", "-dr", "-m", "armv8.1-m.main", tmp_path / BUILT / "net.o"], text=True
    )
    assert OWN_INSTRUCTIONS[core] <= set(listing.split()) and "__aeabi_lmul" not in listing


def run_on_a_board(build, folder, core, options="", calls=1):
    """It asserts that each result is tflite-micro's."""
    require(*boards.tools_for(core))
    net = quantized.Net()
    (folder / "my model.tflite").write_bytes(net.file(build(net)))
    return boards.run(folder / "my model.tflite", core, options, calls)


def test_risc_v_is_exact(tmp_path):
    run_on_a_board(awkward, tmp_path, "rv32imc")


@pytest.mark.parametrize(
    ("triple", "note"),
    [("riscv32-unknown-elf", "rv32imc"), ("riscv32i-unknown-none-elf", "rv32i, and many times slower")],
)
def test_risc_v_multiplies_unless_told_otherwise(triple, note, tmp_path):
    said = tool("compile", EXAMPLE / "model.tflite", "--target", triple, "--emit", "asm", "--out-dir", tmp_path).stdout
    assert f"the code is for {note}" in said
    assert ("__mulsi3" in (tmp_path / "net.s").read_text()) == ("slower" in note)


def test_state_lasts_until_a_reset_beside_a_streamed_input(tmp_path):
    run = run_on_a_board(quantized.streaming_spotter, tmp_path, "m4", "--stream 0", calls=12)
    assert run.state >= 5 * 20 + 5 * 16 + 9 * 24 > run.arena


def test_a_streamed_image_is_never_whole(tmp_path):
    def build(net):
        x = net.conv(net.input(1, 96, 40, 3), 8, 3, 2)
        return net.conv(net.depthwise(x, 3, 2), 4, 3, 2, activation=None)

    assert run_on_a_board(build, tmp_path, "m55", "--stream 0").arena < 96 * 40 * 3 / 3


def wide(net):
    """Its sums leave 32 bits only with their bias."""
    net.activations = "int16"
    x = net.conv(net.input(1, 9, 7, 5, scale=1e-8), 11, 3, activation=None)
    return net.conv(net.transposed(net.conv(net.depthwise(x), 19), 6, 3, 2), 3, activation=None)


@pytest.mark.parametrize("core", ["m4", "m55"])
def test_activations_of_16_bits_are_exact(core, tmp_path):
    run_on_a_board(wide, tmp_path, core)


def test_cmake_refuses_to_build_for_the_wrong_machine(tmp_path):
    require("cmake", "cc")
    lines = "project(p C)", "find_package(Bufplan REQUIRED)", "bufplan_add_model(net MODEL m.tflite)"
    (tmp_path / "CMakeLists.txt").write_text("\n".join(["cmake_minimum_required(VERSION 3.18)", *lines]))
    settings = f"-DBufplan_DIR={tool('compile', '--cmake-dir').stdout.strip()}", "-DCMAKE_SYSTEM_NAME=Generic"
    command = ["cmake", ".", *settings, f"-DBUFPLAN_COMPILE={BIN / 'bufplan-compile'}"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode and "bufplan_add_model(net) needs a TARGET" in done.stderr


@pytest.fixture(scope="module")
def image_model(tmp_path_factory):
    """Its input takes 12,288 bytes, and its result 4,096."""
    net, path = quantized.Net(), tmp_path_factory.mktemp("model") / "model.tflite"
    x = net.conv(net.input(1, 64, 64, 3), 12, 3, 2)
    path.write_bytes(net.file(net.conv(net.depthwise(net.conv(net.depthwise(x), 24), 3, 2), 16)))
    return path


def test_only_bytes_are_stored(image_model):
    (arena,) = json.loads(tool("report", image_model, "--io-in-arena", "--no-advice", "--json").stdout)["arenas"]
    assert {buffer["type"][-4:] for buffer in arena["buffers"]} == {"xi8>"}


def test_the_limit_counts_the_input_whose_bytes_the_result_reuses(image_model, tmp_path):
    refused = tool("compile", image_model, *M4, "--memory-limit", "12000", "--out-dir", tmp_path, status=1)
    assert 12_288 < int(re.search(r"the least found is (\d+)", refused.stderr)[1]) < 12_288 + 4_096


def test_a_band_that_cannot_nest_does_not_hide_one_that_can(tmp_path):
    """With a streamed input, one band through the last pool takes 20 KB, which is less than any other without nesting."""

    def resnet(net):
        x = net.conv(net.input(1, 32, 32, 3), 16, 3)
        for stride in (1, 2, 2):
            channels = stride * x.shape[3]
            y = net.conv(net.conv(x, channels, 3, stride), channels, 3, activation=None)
            x = net.add(x if stride == 1 else net.conv(x, channels, 1, stride, activation=None), y, "relu")
        return net.pool(x, "AVERAGE", 8, 1)

    assert run_on_a_board(resnet, tmp_path, "m4", "--stream 0 --memory-limit 17KiB").arena <= 17 * 1024

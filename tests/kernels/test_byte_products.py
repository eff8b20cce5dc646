"""Products of bytes are exact with the instructions of each core."""

import numpy as np
import pytest
from byte_layers import check_bytes, generate
from native import Native
from support import tool

from bufplan.pipelines import BufplanError
from bufplan.planning.machine import Machine
from bufplan.runtime.llvm.target import Target


@pytest.mark.parametrize("seed", range(4))
def test_on_x86(seed):
    check_bytes(seed)


@pytest.mark.parametrize(
    ("platform", "options", "instructions"),
    [
        ("aarch64", [], ["sadalp", "uadalp"]),
        ("aarch64", ["--features", "+dotprod"], ["sdot", "udot"]),
        ("cortex-m4", [], ["smlad"]),
    ],
)
def test_on_arm(platform, options, instructions, tmp_path):
    text, arguments, expected = generate(1, 10)
    results = Native(text, platform, tmp_path, "--emit", "asm", *options)(arguments, expected)
    for got, wanted in zip(results, expected, strict=True):
        np.testing.assert_array_equal(got, wanted)
    assert all(name in (tmp_path / "net.s").read_text() for name in instructions)


@pytest.mark.parametrize(("cpu", "register"), [("alderlake", "ymm"), ("cascadelake", "zmm")])
def test_both_forms_of_vnni_are_used(cpu, register, tmp_path):
    target = "--target", "x86_64-linux-gnu", "--cpu", cpu
    tool("compile", "-", *target, "--emit", "asm", "--out-dir", tmp_path, stdin=generate(0, 3)[0])
    assert any("vpdpbusd" in line and register in line for line in (tmp_path / "net.s").read_text().splitlines())


@pytest.mark.parametrize(
    ("triple", "cpu", "features", "core"),
    [
        ("x86_64-linux-gnu", "x86-64-v4", "", "application"),
        ("x86_64-linux-gnu", "x86-64-v4", "+avxvnni", "application"),  # That form has no vectors of 512 bits.
        ("x86_64-linux-gnu", "znver4", "", "vnni"),
        ("aarch64-linux-gnu", "cortex-a53", "", "neon"),
        ("aarch64-linux-gnu", "cortex-a76", "", "dotprod"),
        ("aarch64-linux-gnu", "", "-neon", "application"),
    ],
)
def test_a_target_knows_its_core(triple, cpu, features, core):
    assert Target(triple, cpu, features).core == core


def test_a_core_has_only_its_own_vectors():
    with pytest.raises(BufplanError, match="'neon' has no vectors of 256 bits"):
        Machine.of("neon", 256)

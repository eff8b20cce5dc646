"""The machine to generate code for."""

from __future__ import annotations

import re
import subprocess
import sys
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import TYPE_CHECKING

import llvmlite.binding as llvm

from ...base.errors import BufplanError
from ...planning.machine import Core, Machine, VectorBits
from ..host.buffer_info import ALIGNMENT
from ..host.cpu import FEATURES, Cpu
from .facts import TargetFacts

if TYPE_CHECKING:
    from ...pipelines.named import Plan

_WIDE_VECTOR = """
define void @f(ptr %p) {
  %v = load <16 x float>, ptr %p
  %w = fmul <16 x float> %v, %v
  store <16 x float> %w, ptr %p
  ret void
}"""
_FLOAT_CALL = """
declare float @g(float)
define void @f(ptr %p, ptr %q) {
  %x = load float, ptr %p
  %y = call float @g(float %x)
  store float %y, ptr %p
  %v = load double, ptr %q
  %w = fmul double %v, %v
  store double %w, ptr %q
  ret void
}"""
_BYTE_PRODUCTS = """
define i32 @f(ptr %p, i16 %a, i16 %b, i32 %sum) {
  %v = load <4 x i32>, ptr %p
  %w = mul <4 x i32> %v, %v
  store <4 x i32> %w, ptr %p
  %x = sext i16 %a to i32
  %y = sext i16 %b to i32
  %product = mul i32 %x, %y
  %more = add i32 %product, %sum
  ret i32 %more
}"""
_NEEDS = """
declare void @effect{0}()
define void @needs{0}() "target-features"="{1}" {{
  call void @effect{0}()
  ret void
}}
"""
_LEAST_ARM_FPU = {
    "v7em": "+vfp4d16sp",
    "v8m.main": "+fp-armv8d16sp",
    "v8.1m.main": "+fp-armv8d16sp",
    "v7r": "+vfp3d16sp",
}
_LINUX_RISCV, _BARE_RISCV = "+m,+a,+f,+d,+c", "+m,+c"
"""Those of a triple that names no CPU. Nearly all microcontrollers have the second."""
_RISCV_WITH_LETTERS = re.compile(r"(riscv(?:32|64))([ig][mafdc]*)(?=-|$)")
_PROBE = f"""
import sys
import llvmlite.binding as llvm
llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()
triple, cpu, features = sys.argv[1:]
llvm.Target.from_triple(triple).create_target_machine(cpu, features).emit_object(llvm.parse_assembly({_WIDE_VECTOR!r}))
"""


@cache
def _initialize() -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()


def _spelled_out(triple: str) -> str:
    """Code generation reads a triple by position, so it must have a vendor and a system before its ABI."""
    given, parts = triple.split("-"), llvm.get_triple_parts(triple)
    if len(given) < 4 and parts.Env != "unknown":
        return "-".join([given[0], parts.Vendor, "none" if parts.OS == "unknown" else parts.OS, given[-1]])
    return "-".join([given[0], "unknown", *given[1:]]) if given[1:2] in (["linux"], ["none"]) else triple


@dataclass(frozen=True)
class Target:
    triple: str
    cpu: str = ""
    features: str = ""

    @classmethod
    def host(cls) -> Target:
        _initialize()
        return cls(llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())

    @classmethod
    def in_process(cls) -> Target:
        """The host, for our own loader. That reads ELF also where the system does not, and leaves it its register."""
        host = cls.host()
        if "linux" in host.triple:
            return host
        machine = llvm.get_triple_parts(host.triple).Arch
        return cls(f"{machine}-unknown-none-elf", host.cpu, host.features + ",+reserve-x18" * (machine == "aarch64"))

    @classmethod
    def choose(cls, triple: str | None, cpu: str | None, features: str | None) -> Target:
        """The host, if nothing is given."""
        host = cls.host()
        if not triple and cpu in (None, "native"):
            if not features:
                return host
            cpu, features = host.cpu, f"{host.features},{features}"
        if triple and (named := _RISCV_WITH_LETTERS.match(triple)):  # As in Rust's riscv32imc-unknown-none-elf.
            letters = named[2].replace("g", "imafd")
            own = (f"{'+' if letter in letters else '-'}{letter}" for letter in "mafdc")
            triple, features = named[1] + triple[named.end() :], ",".join([*own, *filter(None, [features])])
        target = cls(_spelled_out(triple or host.triple), cpu or "", features or "")
        target.machine()
        target._check_names()
        if "\nE" in f"\n{target.machine().target_data}":
            raise BufplanError(f"{target.triple} is big-endian, which is not supported")
        return target._with_float_abi()

    def _check_names(self) -> None:
        """LLVM only warns of an unknown CPU or feature, and aborts on some, so another process tries them."""
        command = [sys.executable, "-c", _PROBE, self.triple, self.cpu, self.features]
        probe = subprocess.run(command, capture_output=True, text=True)
        if probe.returncode or probe.stderr:
            reason = probe.stderr.partition("\n")[0].partition(" (ignoring")[0]
            raise BufplanError(f"cannot generate code for {self.triple}: {reason}")

    def _with_float_abi(self) -> Target:
        """Adds the least FPU that the triple's calling convention needs. Without one, LLVM uses another in silence.

        RISC-V gets its usual extensions.
        """
        parts, has_no_cpu = llvm.get_triple_parts(self.triple), not self.cpu or self.cpu.startswith("generic")
        if parts.Arch.startswith("riscv") and has_no_cpu:
            usual, given = _LINUX_RISCV if parts.OS == "linux" else _BARE_RISCV, self.features.split(",")
            # Taking an extension away again would leave the smaller ones that it implies.
            return self._with_features(*(own for own in usual.split(",") if f"-{own[1:]}" not in given), self.features)
        if not (self._is_arm32 and parts.Env.endswith("hf")) or self._passes_floats_in_registers:
            return self
        target = self._with_features(_LEAST_ARM_FPU.get(parts.SubArch, "+vfp2"), self.features) if has_no_cpu else self
        if parts.SubArch in ("v6m", "v8m.base") or not target._passes_floats_in_registers:
            core = self.cpu or parts.SubArch
            raise BufplanError(f"{self.triple} passes floats in FPU registers, and {core} has none; drop the 'hf'")
        return target

    def without_flushing(self) -> Target:
        """The vector units of 32-bit Arm flush subnormal floats to zero, so this target leaves them out."""
        return self._with_features(self.features, "-neon,-mve.fp") if self._is_arm32 else self

    def _with_features(self, *lists: str) -> Target:
        return replace(self, features=",".join(filter(None, lists)))

    def _assembly(self, text: str) -> str:
        return self.machine().emit_assembly(llvm.parse_assembly(text, llvm.create_context()))

    @property
    def _is_arm32(self) -> bool:
        return llvm.get_triple_parts(self.triple).Arch in ("arm", "thumb")

    @property
    def _passes_floats_in_registers(self) -> bool:
        return re.search(r"\bs0\b", self._assembly(_FLOAT_CALL)) is not None

    @property
    def is_loadable(self) -> bool:
        """Whether we link for it ourselves."""
        parts = llvm.get_triple_parts(self.triple)
        return parts.Arch in FEATURES and parts.OS == "linux" and self.pointer_width == 64

    @property
    def has_ieee_extrema(self) -> bool:
        """Whether LLVM makes instructions of `llvm.maximum` for every float type."""
        return llvm.get_triple_parts(self.triple).Arch in ("x86_64", "aarch64")

    @property
    def uses_x87(self) -> bool:
        is_x86_32 = llvm.get_triple_parts(self.triple).Arch == "i386"
        return is_x86_32 and "mulsd" not in self._assembly(_FLOAT_CALL)

    def machine(self, level: int = 2) -> llvm.TargetMachine:
        _initialize()
        try:
            target = llvm.Target.from_triple(self.triple)
        except RuntimeError:
            raise BufplanError(f"unknown target triple '{self.triple}'") from None
        return target.create_target_machine(self.cpu, self.features, level, reloc="pic", codemodel="default")

    @cached_property
    def pointer_width(self) -> int:
        match = re.search(r"-p0?:(\d+)", str(self.machine().target_data))
        return int(match[1]) if match else 64

    @cached_property
    def core(self) -> Core:
        """A microcontroller is an Arm of the M profile, or a 32-bit RISC-V without a system."""
        parts, assembly = llvm.get_triple_parts(self.triple), self._assembly(_BYTE_PRODUCTS)
        if parts.Arch == "riscv32" and parts.OS == "unknown":
            return "riscv" if re.search(r"\bmul\s", assembly) else "baseline"
        if not re.search(r"\.eabi_attribute\s+7, 77\b", assembly):  # Tag_CPU_arch_profile is 'M'.
            return self._application_core()
        signs: dict[Core, str] = {"helium": "vmul.i32", "dsp": "smlabb", "scalar": "mla"}
        return next((core for core, instruction in signs.items() if instruction in assembly), "baseline")

    def _application_core(self) -> Core:
        """By the instructions that multiply bytes in its widest vectors."""
        by_feature: dict[str, Core] = {"avx512vnni": "vnni", "avxvnni": "vnni", "dotprod": "dotprod", "neon": "neon"}
        features = set(self.needs.features) - ({"avxvnni"} if self.vector_bits > 256 else set())
        return next((core for feature, core in by_feature.items() if feature in features), "application")

    @property
    def is_microcontroller(self) -> bool:
        return Machine.of(self.core, self.vector_bits).is_microcontroller

    @property
    def note(self) -> str | None:
        """What its user should know of a RISC-V microcontroller, whose triple tells little."""
        if not self.is_microcontroller or not self.triple.startswith("riscv"):
            return None
        letters = re.findall(r"(?:rv32|_)([iemafdc])\dp", self._assembly(_BYTE_PRODUCTS))
        slow = "" if self.core == "riscv" else ", and many times slower than with a multiplier: --features=+m"
        return f"the code is for rv32{''.join(letters)}{slow}"

    @property
    def alignment(self) -> int:
        """Of the slots in an arena: a line of the cache, or on a microcontroller a register."""
        return self.vector_bits // 8 if self.is_microcontroller else ALIGNMENT

    @property
    def widest_alignment(self) -> int:
        """Of any scalar. The ABI of 32-bit x86 puts a double at any multiple of four."""
        return 4 if re.match(r"i\d86", self.triple) else 8

    @cached_property
    def needs(self) -> Cpu:
        """LLVM does not list them. But it inlines a function with one more feature only if that adds nothing."""
        machine, target = self.machine(), llvm.get_triple_parts(self.triple).Arch
        features = [*FEATURES.get(target, ())]
        text = "".join(
            _NEEDS.format(number, self._with_features(self.features, f"+{feature}").features)
            for number, feature in enumerate(features)
        )
        calls = "".join(f"call void @needs{number}()\n" for number in range(len(features)))
        module = llvm.parse_assembly(f"{text}define void @all() {{\n{calls}ret void\n}}", llvm.create_context())
        module.triple = self.triple
        builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=2))
        builder.getModulePassManager().run(module, builder)
        left = str(module.get_function("all"))
        return Cpu(target, [feature for number, feature in enumerate(features) if f"@needs{number}(" not in left])

    @property
    def facts(self) -> TargetFacts:
        return TargetFacts(self.vector_bits, self.core, self.pointer_width, self.has_ieee_extrema, self.uses_x87)

    def adapted(self, plan: Plan) -> Plan:
        """The same options, for this machine."""
        return replace(
            plan,
            vector_bits=self.vector_bits,
            core=self.core,
            pointer_width=self.pointer_width,
            alignment=self.alignment,
        )

    @cached_property
    def vector_bits(self) -> VectorBits:
        """The width of the registers that LLVM uses for a wide vector here."""
        assembly = self._assembly(_WIDE_VECTOR)
        signs: dict[VectorBits, str] = {512: "%zmm", 256: "%ymm", 128: r"%xmm|\.4s|vmul\.f32\sq"}
        return next((bits for bits, pattern in signs.items() if re.search(pattern, assembly)), 32)

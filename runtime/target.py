"""The machine to generate code for."""

from __future__ import annotations

import re
import subprocess
import sys
from dataclasses import dataclass
from functools import cache

import llvmlite.binding as llvm

from ..dialect.errors import BufplanError

_WIDE_VECTOR = """
define void @f(ptr %p) {
  %v = load <16 x float>, ptr %p
  %w = fmul <16 x float> %v, %v
  store <16 x float> %w, ptr %p
  ret void
}"""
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
    def choose(cls, triple: str | None, cpu: str | None, features: str | None) -> Target:
        """The host, if nothing is given."""
        host = cls.host()
        if not triple and cpu in (None, "native"):
            if not features:
                return host
            cpu, features = host.cpu, f"{host.features},{features}"
        parts = (triple or host.triple).split("-")
        if len(parts) == 3 and parts[1] in ("linux", "none"):  # LLVM wants the vendor spelled out.
            parts.insert(1, "unknown")
        target = cls("-".join(parts), cpu or "", features or "")
        target.machine()
        # LLVM only warns of an unknown CPU or feature, and aborts on some, so another process tries them.
        probe = subprocess.run(
            [sys.executable, "-c", _PROBE, target.triple, target.cpu, target.features], capture_output=True, text=True
        )
        if probe.returncode or probe.stderr:
            reason = probe.stderr.partition("\n")[0].partition(" (ignoring")[0]
            raise BufplanError(f"cannot generate code for {target.triple}: {reason}")
        if "\nE" in f"\n{target.machine().target_data}":
            raise BufplanError(f"{target.triple} is big-endian, which is not supported")
        return target

    def machine(self, level: int = 2) -> llvm.TargetMachine:
        _initialize()
        try:
            target = llvm.Target.from_triple(self.triple)
        except RuntimeError:
            raise BufplanError(f"unknown target triple '{self.triple}'") from None
        return target.create_target_machine(self.cpu, self.features, level, reloc="pic", codemodel="default")

    @property
    def pointer_width(self) -> int:
        match = re.search(r"-p0?:(\d+)", str(self.machine().target_data))
        return int(match[1]) if match else 64

    @property
    def vector_bits(self) -> int:
        """The width of the registers that LLVM uses for a wide vector here."""
        assembly = self.machine().emit_assembly(llvm.parse_assembly(_WIDE_VECTOR, llvm.create_context()))
        widths = ((r"%zmm", 512), (r"%ymm", 256), (r"%xmm|\.4s|vmul\.f32\sq", 128))
        return next((bits for pattern, bits in widths if re.search(pattern, assembly)), 32)

"""Whether this CPU can run some code. Features go by LLVM's names, and Linux lists them by its own."""

import platform
import re
from functools import cache
from typing import NamedTuple

from ...base.errors import BufplanError


def _names(same: str, **others: str) -> dict[str, str]:
    return {name: name for name in same.split()} | {ours: theirs for theirs, ours in others.items()}


FEATURES = {
    "x86_64": _names(
        "ssse3 sse4a popcnt movbe adx avx avx2 fma fma4 xop tbm f16c bmi2 gfni vaes vpclmulqdq "
        "avx512f avx512cd avx512dq avx512bw avx512vl avx512ifma avx512vbmi",
        pni="sse3",
        sse4_1="sse4.1",
        sse4_2="sse4.2",
        abm="lzcnt",
        bmi1="bmi",
        avx_vnni="avxvnni",
        **{f"avx512_{name}": f"avx512{name}" for name in "vnni vbmi2 bitalg vpopcntdq bf16 fp16".split()},
    ),
    "aarch64": _names(
        "sve sve2 bf16 i8mm sha3 cssc mops",
        asimd="neon",
        asimdhp="fullfp16",
        asimddp="dotprod",
        asimdrdm="rdm",
        asimdfhm="fp16fml",
        atomics="lse",
        lrcpc="rcpc",
        fcma="complxnum",
        frint="fptoint",
    ),
}
"""For each machine, those that our code may use, each with Linux's name."""
_IDENTITY = re.compile(r"^(vendor_id|cpu family|model|model name|flags|Features|CPU \w+)\s*: (.*)", re.MULTILINE)


class Cpu(NamedTuple):
    """What some code needs."""

    machine: str
    features: list[str]


def machine() -> str:
    return {"arm64": "aarch64", "amd64": "x86_64"}.get(platform.machine().lower(), platform.machine().lower())


@cache
def identity() -> dict[str, str] | None:
    """All that tells the first core from another kind. None where the system does not say."""
    try:
        with open("/proc/cpuinfo") as file:
            return dict(_IDENTITY.findall("".join(iter(lambda: file.readline().lstrip("\n"), ""))))
    except OSError:
        return None


def check(needed: Cpu, name: str) -> None:
    if needed.machine != machine():
        raise BufplanError(f"this code is for {needed.machine}, and this machine is {machine()}", name)
    if (known := identity()) is None:
        raise BufplanError("cannot tell whether this CPU can run this code: there is no /proc/cpuinfo", name)
    present, spelled = known.get("flags", known.get("Features", "")).split(), FEATURES[needed.machine]
    if missing := [feature for feature in needed.features if spelled.get(feature) not in present]:
        advice = "compile it here, or with a --cpu that all of your machines have"
        raise BufplanError(f"this code is for another CPU: this one lacks {', '.join(missing)}; {advice}", name)

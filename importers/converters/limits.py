"""Runs a converter in a process of its own, which cannot hang us, take all memory, or outlive us."""

import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

_LAUNCHER = """
import ctypes, os, resource, sys
parent, seconds, size = map(int, sys.argv[1:4])
if sys.platform == "linux":
    ctypes.CDLL(None).prctl(1, 9)  # PR_SET_PDEATHSIG, SIGKILL
for kind, most in (resource.RLIMIT_CPU, seconds), (resource.RLIMIT_DATA, size), (resource.RLIMIT_CORE, 0):
    soft, hard = resource.getrlimit(kind)
    resource.setrlimit(kind, (most if soft == resource.RLIM_INFINITY else min(most, soft), hard))
if os.getppid() == parent:
    os.execv(sys.argv[4], sys.argv[4:])
"""
"""It stands between us and the converter, since no Python may run after a fork in a process that has threads."""
_PATIENCE = 30  # Seconds on the clock for each second of a core, since the machine may be busy.


@dataclass(frozen=True)
class Limits:
    seconds: int
    """Of one core."""
    bytes: int

    @classmethod
    def for_model(cls, ops: int, size: int) -> "Limits":
        """Some twenty times what published models take. The analysis of shapes is quadratic in the number of ops."""
        return cls(6 + ops // 20 + (ops // 500) ** 2 + size // 1_000_000, (2 << 30) + (1 << 20) * ops + 40 * size)


@dataclass(frozen=True)
class Outcome:
    output: bytes
    log: str
    status: int
    accident: str | None
    """Why it stopped, if that was not by its own choice."""


def _accident(status: int, log: str, limits: Limits) -> str | None:
    if status == -signal.SIGXCPU:
        return f"the converter did not end within its {limits.seconds} s"
    if status and any(words in log for words in ("out of memory", "bad_alloc", "MemoryError")):
        return f"the converter ran out of memory, of which it may have {limits.bytes >> 20:,} MiB"
    return f"the converter crashed ({signal.strsignal(-status)})" if status < 0 else None


def run_limited(
    command: Sequence[str | Path], limits: Limits, given: bytes = b"", folder: str | None = None
) -> Outcome:
    numbers = map(str, (os.getpid(), limits.seconds, limits.bytes))
    launched = [sys.executable, "-I", "-S", "-c", _LAUNCHER, *numbers, *command]
    try:
        done = subprocess.run(
            launched, input=given, cwd=folder, capture_output=True, timeout=_PATIENCE * limits.seconds
        )
    except subprocess.TimeoutExpired:
        return Outcome(b"", "", -signal.SIGKILL, f"the converter did not end within {_PATIENCE * limits.seconds} s")
    log = done.stderr.decode(errors="replace")
    return Outcome(done.stdout, log, done.returncode, _accident(done.returncode, log, limits))

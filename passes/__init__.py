"""One file per pass: ask the analyses, then rewrite."""

from ._base import Pass, register_pass
from ._kernels.loop_emitter import LoopEmitter

__all__ = ["LoopEmitter", "Pass", "register_pass"]

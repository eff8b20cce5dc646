"""One file per pass: ask the analyses, then rewrite."""

from ..kernels.loop_emitter import LoopEmitter
from ._base import Pass, register_pass

__all__ = ["LoopEmitter", "Pass", "register_pass"]

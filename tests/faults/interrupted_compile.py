"""Ctrl-C while `jit` runs a pass comes out as a BufplanError that blames the pass, so code that handles bad models goes on; it should be KeyboardInterrupt."""

import signal

from bufplan.runtime import BufplanError, jit

layers = "\n".join(f"%x{i + 1} = linalg.matmul ins(%x{i}, %w : !t, !t) outs(%w : !t) -> !t" for i in range(150))
source = f"!t = tensor<64x64xf32>\nfunc.func @main(%x0: !t, %w: !t) -> !t {{\n{layers}\nreturn %x150 : !t }}"
signal.signal(signal.SIGALRM, signal.default_int_handler)
for delay in (0.01, 0.02, 0.04, 0.08, 0.16):
    try:
        jit(source, progress=lambda stage, s=delay: stage == "optimizing" and signal.setitimer(signal.ITIMER_REAL, s))
        signal.setitimer(signal.ITIMER_REAL, 0)
    except KeyboardInterrupt:
        pass
    except BufplanError as error:
        raise SystemExit(f"got {error}") from None

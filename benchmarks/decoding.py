"""SmolLM2 as `examples/generate_text.py` exports it, beside `transformers`: a prompt, and then token by token."""

import sys
import time

import models
import numpy as np
import torch
import transformers

from bufplan.runtime import jit

sys.path.append(str(models.ROOT / "examples"))
from generate_text import MODEL, export, read  # noqa: E402

RUNS = [("float32", 256), ("bfloat16", 256), ("float32", 8192)]
"""The type, and the rows of the cache."""
PROMPT, STEPS = 100, 20


def timed(call, *arguments, **named):
    start = time.perf_counter()
    return call(*arguments, **named), time.perf_counter() - start


def sum_of_weights(model):
    """Each byte once, as floats of four bytes, which is as fast as this core reads."""
    return [parameter.view(torch.float32).sum() for parameter in model.parameters()]


@torch.no_grad()
def measure(dtype, rows):
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=dtype)
    tokens = torch.randint(model.config.vocab_size, (1, PROMPT + STEPS))
    step, compiling = timed(jit, export(model, rows), cache=False)
    errors, times = [], []
    for _ in range(2):
        step.reset()
        past = transformers.DynamicCache()
        for start, stop in ((0, PROMPT), *((i, i + 1) for i in range(PROMPT, PROMPT + STEPS))):
            logits, ours = timed(read, step, tokens[0, :stop].tolist(), start)
            output, theirs = timed(model, tokens[:, start:stop], past_key_values=past)
            expected = output.logits[0, -1].float().numpy()
            errors.append(np.abs(logits.astype(np.float32) - expected).max() / np.abs(expected).max())
            times.append((ours, theirs, timed(sum_of_weights, model)[1]))
    assert np.max(errors) <= (1e-4 if dtype == "float32" else 0.03), np.max(errors)
    fastest = np.min(times, axis=0)
    cells = *(f"{1000 * seconds:.1f}" for seconds in fastest), f"{fastest[0] / fastest[-1]:.2f}", f"{max(errors):.0e}"
    models.row(dtype, f"{rows:,}", f"{compiling:.0f}", f"{step.last_call.peak_bytes:,}", *cells)


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_num_threads(1)
    times = "Step, ms", "PyTorch, ms", "Summing the weights, ms", "Step over that"
    models.header("Type", "Cache", "Compile, s", "Temporaries", *times, "Error")
    for run in RUNS:
        measure(*run)

"""A training step of a small GPT-2 from `transformers`, in PyTorch and through `torch.compile(backend="bufplan")`.

Each runs in a process of its own, in which `malloc` gives every tensor back to the system as it is freed. The peak is
that of the resident memory during a step, over what it is between steps; with the arenas, which are kept meanwhile.
"""

import argparse
import gc
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import models

BATCH, TOKENS = 4, 512
CONFIGS = [(2, 128, 1000, 0.0), (4, 256, 1000, 0.0), (4, 256, 1000, 0.1), (2, 128, 50257, 0.0)]
"""Layers, width, vocabulary and dropout."""


def resident(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def kept_arenas():
    from bufplan.runtime import JitFunction

    functions = (one for one in gc.get_objects() if type(one) is JitFunction)
    return sum(arena.nbytes for one in functions for arena in getattr(one._code.thread, "arenas", {}).values())


def measure(compiles, layers, width, vocabulary, dropout):
    import torch
    import transformers

    transformers.logging.set_verbosity_error()
    torch.set_num_threads(1)
    drops = dict.fromkeys(("resid_pdrop", "embd_pdrop", "attn_pdrop"), dropout)
    sizes = {"n_positions": TOKENS, "n_embd": width, "n_layer": layers, "n_head": width // 64}
    config = transformers.GPT2Config(vocab_size=vocabulary, **sizes, **drops)
    model, tokens = transformers.GPT2LMHeadModel(config).train(), torch.randint(0, vocabulary, (BATCH, TOKENS))
    forward = torch.compile(model, backend="bufplan") if compiles else model
    for _ in range(2):
        model.zero_grad()
        gc.collect()
        Path("/proc/self/clear_refs").write_text("5")  # The peak starts anew.
        before, start = resident("VmRSS"), time.perf_counter()
        forward(tokens, labels=tokens).loss.backward()
        seconds = time.perf_counter() - start
    return resident("VmHWM") - before + (kept_arenas() if compiles else 0), seconds


def in_a_process(*arguments):
    command = [sys.executable, __file__, "--one", json.dumps(arguments)]
    said = subprocess.check_output(command, env=os.environ | {"MALLOC_MMAP_THRESHOLD_": "65536"})
    return json.loads(said.splitlines()[-1])


def main():
    models.header("Layers × width", "Vocabulary", "Dropout", "PyTorch MiB", "s", "bufplan MiB", "s", "Ratio")
    for layers, width, vocabulary, dropout in CONFIGS:
        runs = [in_a_process(compiles, layers, width, vocabulary, dropout) for compiles in (False, True)]
        cells = (cell for peak, seconds in runs for cell in (f"{peak / 2**20:,.1f}", f"{seconds:.2f}"))
        models.row(f"{layers} × {width}", f"{vocabulary:,}", f"{dropout}", *cells, f"{runs[1][0] / runs[0][0]:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--one", type=json.loads, help=argparse.SUPPRESS)
    if (one := parser.parse_args().one) is None:
        main()
    else:
        print(json.dumps(measure(*one)))

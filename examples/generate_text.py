"""Generates text with any decoder of `transformers`: `python examples/generate_text.py "A prompt" --model NAME`.

It needs the extra `text`. The model is exported as it is, and its caches become the function's state.
"""

import argparse
import time
import warnings

import numpy as np
import torch
import transformers
from transformers.integrations.executorch import TorchExportableModuleForDecoderOnlyLM

from bufplan.runtime import jit

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CHUNK = 32  # Tokens of the prompt that are read in one call. Each gives a row of logits.


def export(model, rows):
    """A program that takes any number of tokens, with their positions in a cache of so many rows."""
    cache = {"batch_size": 1, "max_cache_len": rows}
    model.generation_config = transformers.GenerationConfig(
        use_cache=True, cache_implementation="static", cache_config=cache
    )
    count, example = torch.export.Dim("count", min=1, max=rows - 1), torch.arange(2)
    shapes = {"input_ids": {1: count}, "cache_position": {0: count}}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        exporter = TorchExportableModuleForDecoderOnlyLM(model)
        return exporter.export(
            input_ids=example[None].clone(), cache_position=example, dynamic_shapes=shapes, strict=True
        )


def read(step, tokens, start):
    """The logits that follow the tokens from `start` on. The state holds those before."""
    for first in range(start, len(tokens), CHUNK):
        chunk = np.array([tokens[first : first + CHUNK]])
        logits = step(input_ids=chunk, cache_position=first + np.arange(chunk.size))
    return logits[0, -1]


def generate(prompt, count, name=MODEL, dtype="float32"):
    """The new tokens, chosen greedily."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=dtype)
    tokens = tokenizer(prompt).input_ids or [tokenizer.bos_token_id]
    known, most = len(tokens), model.config.max_position_embeddings
    if known + count > most:
        raise SystemExit(f"{known} tokens and {count} new ones are more than the model's {most}")

    step = jit(export(model, max(known + count, 2 * CHUNK)))
    times = [time.perf_counter()]
    for start in (0, *range(known, known + count - 1)):
        tokens.append(int(read(step, tokens, start).argmax()))
        times.append(time.perf_counter())

    print(tokenizer.decode(tokens))
    print(f"prefill: {known / (times[1] - times[0]):.1f} tokens/s")
    print(f"decode: {(count - 1) / max(times[-1] - times[1], 1e-9):.1f} tokens/s")
    state = sum(array.nbytes for array in step.state.values())
    print(f"memory: {step.last_call.peak_bytes:,} bytes of temporaries in the last call, {state:,} of caches")
    return tokens[known:]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?", default="The best way to save memory is")
    parser.add_argument("--model", default=MODEL, help="its name on the hub, or its folder")
    parser.add_argument("--dtype", choices=["float32", "bfloat16"], default="float32")
    parser.add_argument("--tokens", type=int, default=32, help="how many to generate")
    options = parser.parse_args()
    generate(options.prompt, max(options.tokens, 1), options.model, options.dtype)

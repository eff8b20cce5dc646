"""Generates text with distilgpt2: `python examples/generate_text.py "A prompt"`. It needs the extra `text`.

`prefill` reads a prompt of any length, and `decode` adds one token. The two share one arena, and update the caches of
keys and values in place.
"""

import argparse
import time

import numpy as np
import torch
import transformers
from torch.nn import functional
from torch_mlir import fx

from bufplan.runtime import jit

MODEL = "distilbert/distilgpt2"


class Step(torch.nn.Module):
    """GPT-2 on all the tokens so far, of which the caches hold none, or all but the last."""

    def __init__(self, config, names, is_decode):
        super().__init__()
        self.config, self.names, self.is_decode = config, names, is_decode

    def forward(self, tokens, caches, weights):
        config, w = self.config, dict(zip(self.names, weights))
        length = tokens.shape[0]
        first = length - 1 if self.is_decode else 0
        positions = torch.arange(first, length)

        def linear(x, name):
            return x @ w[f"{name}.weight"] + w[f"{name}.bias"]

        def norm(x, name):
            return functional.layer_norm(x, x.shape[-1:], w[f"{name}.weight"], w[f"{name}.bias"])

        x = functional.embedding(tokens[first:], w["wte.weight"]) + functional.embedding(positions, w["wpe.weight"])
        mask = torch.where(torch.arange(length) <= positions[:, None], 0.0, -torch.inf)
        updated = []
        for layer in range(config.n_layer):
            joined = linear(norm(x, f"h.{layer}.ln_1"), f"h.{layer}.attn.c_attn")
            query, *rows = (part.unflatten(1, (config.n_head, -1)) for part in joined.chunk(3, 1))
            updated += (cache.slice_scatter(new, 0, first, length) for cache, new in zip(caches[2 * layer :], rows))
            keys, values = (cache[:length] for cache in updated[-2:])
            # `@` would broadcast the slices, which copies them. `bmm` reads the caches where they lie.
            scores = query.transpose(0, 1).bmm(keys.permute(1, 2, 0)) / query.shape[-1] ** 0.5 + mask
            mixed = scores.softmax(-1).bmm(values.transpose(0, 1)).transpose(0, 1).flatten(1)
            x = x + linear(mixed, f"h.{layer}.attn.c_proj")
            hidden = functional.gelu(linear(norm(x, f"h.{layer}.ln_2"), f"h.{layer}.mlp.c_fc"), approximate="tanh")
            x = x + linear(hidden, f"h.{layer}.mlp.c_proj")
        return norm(x[-1:], "ln_f") @ w["wte.weight"].T, *updated


def export(config, weights, caches):
    """One module with both functions. Each takes the tokens, then the caches, then the weights."""
    tensors = [*map(torch.from_numpy, caches)], list(weights.values())
    length = torch.export.Dim("length", max=config.n_positions - 1)
    shapes = {0: length}, *([None] * len(group) for group in tensors)
    functions = []
    for name in ("prefill", "decode"):
        step, example = Step(config, list(weights), name == "decode"), torch.zeros(8, dtype=torch.int64)
        program = torch.export.export(step, (example, *tensors), dynamic_shapes=shapes)
        module = fx.export_and_import(program, output_type="linalg-on-tensors", func_name=name)
        functions.append(module.body.operations[0].operation.get_asm(use_local_scope=True))
    return "\n".join(functions)


def generate(prompt, count):
    """The new tokens, chosen greedily."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL).transformer
    config, weights = model.config, {name: tensor.detach() for name, tensor in model.named_parameters()}
    shape = config.n_positions, config.n_head, config.n_embd // config.n_head
    caches = [np.zeros(shape, np.float32) for _ in range(2 * config.n_layer)]
    tokens = tokenizer(prompt).input_ids or [config.bos_token_id]
    if (known := len(tokens)) + count > config.n_positions:
        raise SystemExit(f"{known} tokens and {count} new ones are more than the model's {config.n_positions}")

    entries = jit(export(config, weights, caches), ["prefill", "decode"], donate=range(1, 1 + len(caches)))
    arrays, times, peak = [tensor.numpy() for tensor in weights.values()], [time.perf_counter()], 0
    for step in [entries["prefill"], *[entries["decode"]] * (count - 1)]:
        logits, *caches = step(np.array(tokens), *caches, *arrays)
        tokens.append(int(logits.argmax()))
        times.append(time.perf_counter())
        peak = max(peak, step.last_call.peak_bytes)

    print(tokenizer.decode(tokens))
    print(f"prefill: {known / (times[1] - times[0]):.1f} tokens/s")
    print(f"decode: {(count - 1) / max(times[-1] - times[1], 1e-9):.1f} tokens/s")
    sizes = (sum(array.nbytes for array in group) for group in (caches, arrays))
    print("memory: {:,} bytes of arena, {:,} of caches, {:,} of weights".format(peak, *sizes))
    return tokens[known:]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?", default="The best way to save memory is")
    parser.add_argument("--tokens", type=int, default=32, help="how many to generate")
    options = parser.parse_args()
    generate(options.prompt, max(options.tokens, 1))

"""A step of decoding, with caches of 1,024 rows: `examples/generate_text.py` on distilgpt2's shape, beside PyTorch."""

import sys

import models
import numpy as np
import torch
import transformers as hf

from bufplan.runtime import jit

sys.path.append(str(models.ROOT / "examples"))
from generate_text import export  # noqa: E402

KNOWN = 1000


def new_bytes(results, arguments):
    return sum(result.nbytes for result in results if not any(np.shares_memory(result, a) for a in arguments))


@torch.no_grad()
def main():
    torch.manual_seed(0)
    torch.set_num_threads(1)
    model = hf.GPT2LMHeadModel(config := hf.GPT2Config(n_layer=6)).eval()
    weights = {name: tensor.detach() for name, tensor in model.transformer.named_parameters()}
    tokens = torch.randint(config.vocab_size, (1, KNOWN + 1))
    past = model(tokens[:, :KNOWN], logits_to_keep=1).past_key_values
    rows = [part[0].transpose(0, 1).numpy() for layer in past.layers for part in (layer.keys, layer.values)]
    caches = [np.ascontiguousarray(np.pad(part, [(0, config.n_positions - KNOWN), (0, 0), (0, 0)])) for part in rows]

    def in_pytorch(*_):
        logits = model(tokens[:, KNOWN:], past_key_values=past).logits[0].numpy()
        past.crop(-1)
        return logits

    source, expected = export(config, weights, caches), in_pytorch()
    arguments = tokens[0].numpy(), *caches, *(tensor.numpy() for tensor in weights.values())
    steps = {"donated": jit(source, "decode", donate=range(1, 1 + len(caches))), "not donated": jit(source, "decode")}
    *times, theirs = models.race([*steps.values(), in_pytorch], arguments, 2)
    models.header("Caches", "Temporaries", "New results", "ms", "PyTorch, ms")
    for (kind, step), seconds in zip(steps.items(), times):
        results = step(*arguments)
        assert np.abs(results[0] - expected).max() <= 1e-4 * np.abs(expected).max()
        sizes = f"{step.last_call.peak_bytes:,}", f"{new_bytes(results, arguments):,}"
        models.row(kind, *sizes, f"{1000 * seconds:.1f}", f"{1000 * theirs:.1f}")
    totals = (sum(array.nbytes for array in arrays) for arrays in (caches, arguments[1 + len(caches) :]))
    print("\nThe caches take {:,} bytes, and the weights {:,}.".format(*totals))


if __name__ == "__main__":
    main()

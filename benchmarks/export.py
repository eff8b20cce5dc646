"""Exports the models of `architectures.py`, with their weights as arguments and PyTorch's results."""

import argparse
import json
import sys

import architectures
import models
import numpy as np
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch_mlir import fx

LEARNING_RATE = 0.1
FILES = {"model.mlir": "linalg-on-tensors", "stablehlo.mlir": "stablehlo"}


def first_result(model, x, weights=None):
    # Without a mask, a decoder looks for packed sequences, with a scan that upstream MLIR has no op for.
    is_decoder = hasattr(model, "rotary_emb") or hasattr(model, "generate")
    results = torch.func.functional_call(
        model, weights or {}, x, {"attention_mask": torch.ones_like(x)} if is_decoder else {}
    )
    return results if isinstance(results, torch.Tensor) else results[0]


class FirstResult(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, x):
        return first_result(self.model, x)


def _is_argument(tensor):
    """Tables of positions too, since XLA does not read torch-mlir's large constants."""
    return tensor.dtype == torch.float32 or tensor.dtype == torch.int64 and tensor.dim() > 0


class _WeightsAsArguments(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.hidden = (model.eval(),)
        self.tensors = {**dict(model.named_parameters()), **dict(model.named_buffers())}
        self.tensors = {name: tensor for name, tensor in self.tensors.items() if _is_argument(tensor)}

    def forward(self, x, *weights):
        return (first_result(self.hidden[0], x, dict(zip(self.tensors, weights))),)


def _training(model, arguments):
    """A step of gradient descent, towards giving the input back."""

    def step(x, *weights):
        gradients = torch.func.grad(lambda weights: (model(x, *weights)[0] - x).square().mean())(weights)
        return tuple(weight - LEARNING_RATE * gradient for weight, gradient in zip(weights, gradients))

    return make_fx(step)(*arguments)


def _spec(name, tensor):
    if tensor.dtype == torch.int64:
        return {"shape": list(tensor.shape), "dtype": "int64", "low": 0, "high": int(tensor.max()) + 1}
    scale = (3 / tensor[0].numel()) ** 0.5 if tensor.dim() > 1 else 0.05
    low, high = (0.9, 1.1) if tensor.dim() == 1 and name.endswith(("weight", "var")) else (-scale, scale)
    return {"shape": list(tensor.shape), "dtype": "float32", "low": low, "high": high}


def export(folder):
    """A peer's file that cannot be made is left out, and `peers.py` says so."""
    model, (shape, dtype) = architectures.GROUPS[folder.parent.name][folder.name]()
    model, (low, high) = _WeightsAsArguments(model), (-1, 1) if dtype == "float32" else (0, 2048)
    specs = [
        {"shape": shape, "dtype": dtype, "low": low, "high": high},
        *(_spec(*item) for item in model.tensors.items()),
    ]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "inputs.json").write_text(json.dumps({"entry": "main", "args": specs}))
    arguments = tuple(torch.from_numpy(array) for array in models.inputs(folder))
    if folder.name.endswith("_step"):
        model = _training(model, arguments)
    with torch.no_grad():
        np.savez(folder / "expected.npz", *model(*arguments))
    lengths = ({1: torch.export.Dim.DYNAMIC}, (None,) * (len(arguments) - 1)) if models.is_dynamic(folder) else None
    program = torch.export.export(model, arguments, dynamic_shapes=lengths)
    for file, dialect in [*FILES.items()][: 1 if folder.parent.name == "decoders" else None]:
        try:
            (folder / file).write_text(str(fx.export_and_import(program, output_type=dialect)))
        except Exception as error:
            if file == "model.mlir":
                raise RuntimeError(f"{folder.name}: {error}") from None
            print(f"{folder.name} has no {file}: {str(error)[:200]}", file=sys.stderr)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    names = parser.parse_args().names
    folders = [models.MADE / group / name for group, makers in architectures.GROUPS.items() for name in makers]
    folders = [folder for folder in folders if not names or folder.name in names]
    print(f"{len([*models.side_by_side(export, folders)])} models are exported.")


if __name__ == "__main__":
    main()

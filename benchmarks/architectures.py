"""PyTorch models: twins of three shared ones, for timing, and others that the shared set does not have.

`python benchmarks/architectures.py DIR` exports the others as model folders, for `memory.py --models DIR`.
"""

import json
import sys
from pathlib import Path

import models
import numpy as np
import torch
import transformers as hf

_EAGER = {"attn_implementation": "eager"}
_SMALL = {"hidden_size": 384, "num_hidden_layers": 6, "num_attention_heads": 12, "intermediate_size": 1536}
_IMAGE, _TOKENS = ((1, 3, 224, 224), "float32"), "int64"

TWINS = {
    "resnet18": lambda: (
        hf.ResNetForImageClassification(
            hf.ResNetConfig(layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512], num_labels=1000)
        ),
        _IMAGE,
    ),
    "bert": lambda: (hf.BertModel(hf.BertConfig(**_SMALL), add_pooling_layer=False), ((1, 128), _TOKENS)),
    "gpt2": lambda: (
        hf.GPT2LMHeadModel(hf.GPT2Config(vocab_size=2048, n_layer=6, use_cache=False)),
        ((1, 40), _TOKENS),
    ),
}
OTHERS = {
    "resnet50": lambda: (hf.ResNetForImageClassification(hf.ResNetConfig(num_labels=1000)), _IMAGE),
    "vit": lambda: (hf.ViTModel(hf.ViTConfig(**_SMALL, **_EAGER), add_pooling_layer=False), _IMAGE),
    "convnext": lambda: (
        hf.ConvNextModel(hf.ConvNextConfig(hidden_sizes=[48, 96, 192, 384], depths=[2, 2, 4, 2])),
        _IMAGE,
    ),
    "mobilenet_v1": lambda: (hf.MobileNetV1ForImageClassification(hf.MobileNetV1Config(num_labels=1000)), _IMAGE),
    "regnet": lambda: (
        hf.RegNetModel(hf.RegNetConfig(hidden_sizes=[64, 128, 256, 384], depths=[1, 2, 3, 1], groups_width=16)),
        _IMAGE,
    ),
    "t5_encoder": lambda: (
        hf.T5EncoderModel(hf.T5Config(vocab_size=2048, num_layers=4, **_EAGER)),
        ((2, 100), _TOKENS),
    ),
    "whisper_encoder": lambda: (
        hf.WhisperModel(hf.WhisperConfig(max_source_positions=300, vocab_size=51865, **_EAGER)).encoder,
        ((1, 80, 600), "float32"),
    ),
}


class _WeightsAsArguments(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.hidden = (model.eval(),)
        self.tensors = {**dict(model.named_parameters()), **dict(model.named_buffers())}
        self.tensors = {name: tensor for name, tensor in self.tensors.items() if tensor.dtype == torch.float32}

    def forward(self, x, *weights):
        return torch.func.functional_call(self.hidden[0], dict(zip(self.tensors, weights)), (x,))[0]


def _spec(name, tensor):
    scale = (3 / tensor[0].numel()) ** 0.5 if tensor.dim() > 1 else 0.05
    low, high = (0.9, 1.1) if tensor.dim() == 1 and name.endswith(("weight", "var")) else (-scale, scale)
    return {"shape": list(tensor.shape), "dtype": "float32", "low": low, "high": high}


def export(name, folder):
    from torch_mlir import fx

    model, (shape, dtype) = OTHERS[name]()
    wrapped = _WeightsAsArguments(model)
    first = {
        "shape": shape,
        "dtype": dtype,
        "low": 0 if dtype == _TOKENS else -1,
        "high": 2048 if dtype == _TOKENS else 1,
    }
    folder.mkdir(parents=True, exist_ok=True)
    specs = [first, *(_spec(*item) for item in wrapped.tensors.items())]
    (folder / "inputs.json").write_text(json.dumps({"entry": "main", "args": specs}))
    arguments = [torch.from_numpy(array) for array in models.inputs(folder)]
    with torch.no_grad():
        np.savez(folder / "expected.npz", out0=wrapped(*arguments).numpy())
    (folder / "model.mlir").write_text(str(fx.export_and_import(wrapped, *arguments, output_type="linalg-on-tensors")))


if __name__ == "__main__":
    for model_name in sys.argv[2:] or OTHERS:
        export(model_name, Path(sys.argv[1], model_name))

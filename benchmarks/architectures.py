"""PyTorch models: twins of four shared ones, for timing, and others that the shared set does not have.

`python benchmarks/architectures.py DIR` exports the others to DIR/small, DIR/large and DIR/decoders, as folders of
models for the other scripts' `--models`.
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
_DECODER = {"vocab_size": 2048, "use_cache": False, **_EAGER}
_IMAGE, _TOKENS = ((1, 3, 224, 224), "float32"), "int64"

TWINS = {
    "resnet18": lambda: (
        hf.ResNetForImageClassification(
            hf.ResNetConfig(layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512], num_labels=1000)
        ),
        _IMAGE,
    ),
    "mobilenet_v2": lambda: (hf.MobileNetV2ForImageClassification(hf.MobileNetV2Config(num_labels=1000)), _IMAGE),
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
    "efficientnet": lambda: (
        hf.EfficientNetModel(hf.EfficientNetConfig(width_coefficient=1.0, depth_coefficient=0.5, hidden_dim=1280)),
        _IMAGE,
    ),
    "gpt_neox": lambda: (hf.GPTNeoXModel(hf.GPTNeoXConfig(**_SMALL, **_DECODER)), ((1, 150), _TOKENS)),
    "qwen2": lambda: (hf.Qwen2Model(hf.Qwen2Config(num_key_value_heads=4, **_SMALL, **_DECODER)), ((2, 77), _TOKENS)),
    "poolformer": lambda: (hf.PoolFormerModel(hf.PoolFormerConfig(depths=[1, 1, 2, 1])), _IMAGE),
    "segformer": lambda: (hf.SegformerModel(hf.SegformerConfig(**_EAGER)), _IMAGE),
    "vgg": lambda: (_vgg((32, 64, 128, 256)), _IMAGE),
}
LARGE = {
    "resnet18_1024": lambda: (TWINS["resnet18"]()[0], ((1, 3, 1024, 1024), "float32")),
    "mobilenet_v2_720p": lambda: (TWINS["mobilenet_v2"]()[0], ((1, 3, 720, 1280), "float32")),
    "convnext_768": lambda: (OTHERS["convnext"]()[0], ((1, 3, 768, 768), "float32")),
    "vgg_600": lambda: (_vgg((32, 64, 128, 256)), ((1, 3, 600, 800), "float32")),
    "vit_512": lambda: (
        hf.ViTModel(hf.ViTConfig(image_size=512, **_SMALL, **_EAGER), add_pooling_layer=False),
        ((1, 3, 512, 512), "float32"),
    ),
    "qwen2_1500": lambda: (OTHERS["qwen2"]()[0], ((1, 1500), _TOKENS)),
}
DECODERS = {
    "gpt_neox_1000": lambda: (OTHERS["gpt_neox"]()[0], ((1, 1000), _TOKENS)),
    "llama_700": lambda: (
        hf.LlamaModel(hf.LlamaConfig(num_key_value_heads=2, **_SMALL, **_DECODER)),
        ((1, 700), _TOKENS),
    ),
    "qwen2_2x600": lambda: (OTHERS["qwen2"]()[0], ((2, 600), _TOKENS)),
}
"""Each has a twin, NAME_dynamic, that takes any number of tokens."""
FOLDERS = {"small": OTHERS, "large": LARGE, "decoders": DECODERS}


def _vgg(widths):
    nn, layers = torch.nn, []
    for given, width in zip((3, *widths), widths):
        layers += [nn.Conv2d(given, width, 3, padding=1), nn.ReLU(), nn.Conv2d(width, width, 3, padding=1), nn.ReLU()]
        layers.append(nn.MaxPool2d(2))
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(widths[-1], 100))


class _WeightsAsArguments(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.hidden = (model.eval(),)
        self.tensors = {**dict(model.named_parameters()), **dict(model.named_buffers())}
        self.tensors = {name: tensor for name, tensor in self.tensors.items() if tensor.dtype == torch.float32}

    def forward(self, x, *weights):
        # Without a mask, a decoder looks for packed sequences, with a scan that upstream MLIR has no op for.
        mask = {"attention_mask": torch.ones_like(x)} if hasattr(self.hidden[0], "rotary_emb") else {}
        return torch.func.functional_call(self.hidden[0], dict(zip(self.tensors, weights)), (x,), mask)[0]


def _spec(name, tensor):
    scale = (3 / tensor[0].numel()) ** 0.5 if tensor.dim() > 1 else 0.05
    low, high = (0.9, 1.1) if tensor.dim() == 1 and name.endswith(("weight", "var")) else (-scale, scale)
    return {"shape": list(tensor.shape), "dtype": "float32", "low": low, "high": high}


def export(make, folder, is_dynamic=False):
    from torch_mlir import fx

    model, (shape, dtype) = make()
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
    length = {1: torch.export.Dim.DYNAMIC} if is_dynamic else None
    program = torch.export.export(wrapped, tuple(arguments), dynamic_shapes=(length, (None,) * (len(arguments) - 1)))
    for file, dialect in (("model.mlir", "linalg-on-tensors"), ("stablehlo.mlir", "stablehlo")):
        try:
            (folder / file).write_text(str(fx.export_and_import(program, output_type=dialect)))
        except Exception as error:
            print(f"{folder.name} has no {file}: {str(error)[:200]}", file=sys.stderr)


if __name__ == "__main__":
    for group, makers in FOLDERS.items():
        for name in (name for name in makers if name in (sys.argv[2:] or makers)):
            export(makers[name], Path(sys.argv[1], group, name))
            if makers is DECODERS:
                export(makers[name], Path(sys.argv[1], group, f"{name}_dynamic"), is_dynamic=True)

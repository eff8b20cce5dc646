"""The PyTorch models that are measured, by group. Each maker gives a model, and its input's shape and type."""

import torch
import transformers as hf
from networks import DenseNet, LastLogits, UNet, transformer, vgg

_EAGER = {"attn_implementation": "eager"}
_SMALL = {"hidden_size": 384, "num_hidden_layers": 6, "num_attention_heads": 12, "intermediate_size": 1536}
_DECODER = {"vocab_size": 2048, "use_cache": False, **_EAGER}
_LLAMA = {"hidden_size": 512, "num_attention_heads": 8, "num_key_value_heads": 2, "intermediate_size": 1376}
_IMAGE, _TOKENS = ((1, 3, 224, 224), "float32"), "int64"

TIMED = {
    "resnet18": lambda: (
        hf.ResNetForImageClassification(
            hf.ResNetConfig(layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512], num_labels=1000)
        ),
        _IMAGE,
    ),
    "mobilenet_v2": lambda: (
        hf.MobileNetV2ForImageClassification(hf.MobileNetV2Config(num_labels=1000, tf_padding=False)),
        _IMAGE,
    ),
    "bert": lambda: (hf.BertModel(hf.BertConfig(**_SMALL), add_pooling_layer=False), ((1, 128), _TOKENS)),
    "gpt2": lambda: (
        hf.GPT2LMHeadModel(hf.GPT2Config(vocab_size=2048, n_layer=6, use_cache=False)),
        ((1, 40), _TOKENS),
    ),
}
"""Those that are also timed in PyTorch and onnxruntime."""
CORE = {
    **TIMED,
    "bert_dynamic": TIMED["bert"],
    "densenet121": lambda: (DenseNet(), ((1, 3, 160, 160), "float32")),
    "llama": lambda: (
        hf.LlamaForCausalLM(hf.LlamaConfig(**_LLAMA, num_hidden_layers=8, **_DECODER)),
        ((1, 64), _TOKENS),
    ),
    "lstm": lambda: (torch.nn.LSTM(256, 256, 2, batch_first=True), ((1, 32, 256), "float32")),
    "train_step": lambda: (transformer(), ((1, 256, 32), "float32")),
    "unet": lambda: (UNet(), ((1, 3, 160, 160), "float32")),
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
    "vgg": lambda: (vgg((32, 64, 128, 256)), _IMAGE),
}
LARGE = {
    "gpt2_prefill": lambda: (
        LastLogits(hf.GPT2LMHeadModel(hf.GPT2Config(n_layer=6, **_DECODER))),
        ((1, 1000), _TOKENS),
    ),
    "minilm_batch": lambda: (
        hf.BertModel(hf.BertConfig(**_SMALL, **_EAGER), add_pooling_layer=False),
        ((8, 256), _TOKENS),
    ),
    "whisper_30s": lambda: (hf.WhisperModel(hf.WhisperConfig(**_EAGER)).encoder, ((1, 80, 3000), "float32")),
    "resnet18_1024": lambda: (TIMED["resnet18"]()[0], ((1, 3, 1024, 1024), "float32")),
    "mobilenet_v2_720p": lambda: (TIMED["mobilenet_v2"]()[0], ((1, 3, 720, 1280), "float32")),
    "convnext_768": lambda: (OTHERS["convnext"]()[0], ((1, 3, 768, 768), "float32")),
    "vgg_600": lambda: (vgg((32, 64, 128, 256)), ((1, 3, 600, 800), "float32")),
    "vit_512": lambda: (
        hf.ViTModel(hf.ViTConfig(image_size=512, **_SMALL, **_EAGER), add_pooling_layer=False),
        ((1, 3, 512, 512), "float32"),
    ),
    "qwen2_1500": lambda: (OTHERS["qwen2"]()[0], ((1, 1500), _TOKENS)),
}
DECODERS = {
    "gpt2_prefill": LARGE["gpt2_prefill"],
    "gpt_neox_1000": lambda: (OTHERS["gpt_neox"]()[0], ((1, 1000), _TOKENS)),
    "llama_700": lambda: (
        hf.LlamaModel(hf.LlamaConfig(num_key_value_heads=2, **_SMALL, **_DECODER)),
        ((1, 700), _TOKENS),
    ),
    "qwen2_2x600": lambda: (OTHERS["qwen2"]()[0], ((2, 600), _TOKENS)),
}
GROUPS = {
    "core": CORE,
    "others": OTHERS,
    "large": LARGE,
    "decoders": DECODERS | {f"{name}_dynamic": make for name, make in DECODERS.items()},
}
"""A NAME_dynamic takes any number of tokens. A NAME_step is trained for one step, and returns its new weights."""

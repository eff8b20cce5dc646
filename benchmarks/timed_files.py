"""The ONNX files that whole processes are measured on, with their inputs. Each is made once, in build/bench/onnx."""

import shutil
import warnings
from functools import partial
from pathlib import Path

import models
import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

FOLDER = models.OUT / "onnx"
IMAGE, SOUND, TEXT = (1, 3, 224, 224), (1, 80, 3000), (1, 128)
_CALIBRATION_RUNS = 4
_DENSE_LAYERS, _WIDTH, _BLOCK = 4, 2048, 32
DEQUANTIZED = {f"dense_int{bits}_x{rows}": (bits, rows) for rows in (1, 128) for bits in (4, 8)}


def reals(shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def tokens(shape):
    return np.random.default_rng(0).integers(1000, 2000, shape)


def from_hub(repository, file):
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(repository, file))
    except OSError as error:
        raise models.Unavailable(str(error).partition("\n")[0]) from None


def write(model, x, path, **options):
    """Exports the first result of a PyTorch model. Returns the file's inputs."""
    import torch
    from export import FirstResult

    torch.onnx.export(
        FirstResult(model).eval(), (torch.from_numpy(x),), path, input_names=["x"], verbose=False, **options
    )
    return {"x": x}


def _exported(hub_name, kind, x, path):
    import transformers

    model = getattr(transformers, kind).from_pretrained(hub_name)
    return write(model.encoder if kind == "WhisperModel" else model, x, path, external_data=False)


def _minilm(file, path):
    shutil.copyfile(from_hub("Xenova/all-MiniLM-L6-v2", f"onnx/{file}.onnx"), path)
    text = tokens(TEXT)
    return {"input_ids": text, "attention_mask": np.ones_like(text), "token_type_ids": np.zeros_like(text)}


def _mobilenet_v2(path):
    """With random weights. Untrained statistics would let the activations shrink to subnormals."""
    import architectures
    import torch

    torch.manual_seed(0)
    model, x = architectures.TIMED["mobilenet_v2"]()[0], reals(IMAGE)
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = None
    with torch.no_grad():
        model.train()(torch.from_numpy(reals((4, *IMAGE[1:]))))
    return write(model, x, path, external_data=False)


def _encoder(layers, path):
    """BERT's architecture, with random weights."""
    import torch
    import transformers

    sizes = {"hidden_size": 256, "num_attention_heads": 4, "intermediate_size": 1024, "vocab_size": 3000}
    model = transformers.BertModel(transformers.BertConfig(num_hidden_layers=layers, **sizes))
    for parameter in model.parameters():
        parameter.data += 0.02 * torch.randn_like(parameter)
    return write(model, tokens(TEXT), path, external_data=False)


def _static_int8(source, path, **options):
    from onnxruntime import quantization

    images = ({"x": reals(IMAGE, seed)} for seed in range(_CALIBRATION_RUNS))

    class Images(quantization.CalibrationDataReader):
        def get_next(self):
            return next(images, None)

    quantization.quantize_static(source, path, Images(), **options)


def _qlinear(source, path):
    from onnxruntime.quantization import QuantFormat, QuantType

    _static_int8(source, path, quant_format=QuantFormat.QOperator, activation_type=QuantType.QUInt8)


def _dynamic_int8(source, path):
    from onnxruntime import quantization

    model = onnx.load(source)
    del model.graph.value_info[:]  # The quantizer transposes weights, and then refuses their old shapes.
    quantization.quantize_dynamic(model, path, op_types_to_quantize=["MatMul"])


def _four_bits(source, path):
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    (quantizer := MatMulNBitsQuantizer(onnx.load(source), block_size=32, is_symmetric=True)).process()
    quantizer.model.save_model_to_file(str(path))


def _dequantized_layers(bits, rows, path):
    """Dense layers whose random weights a `DequantizeLinear` gives, with a scale for each block of a column."""
    rng, element = np.random.default_rng(0), TensorProto.INT4 if bits == 4 else TensorProto.INT8
    nodes, tensors, limit = [], [], 1 << bits - 1
    for i in range(_DENSE_LAYERS):
        weights = rng.integers(1 - limit, limit, (_WIDTH, _WIDTH)).astype(helper.tensor_dtype_to_np_dtype(element))
        scales = rng.uniform(1, 2, (_WIDTH // _BLOCK, _WIDTH)).astype(np.float32) / np.float32(limit * _WIDTH**0.5)
        tensors += numpy_helper.from_array(weights, f"q{i}"), numpy_helper.from_array(scales, f"s{i}")
        nodes.append(helper.make_node("DequantizeLinear", [f"q{i}", f"s{i}"], [f"w{i}"], axis=0, block_size=_BLOCK))
        nodes.append(helper.make_node("MatMul", [f"x{i}", f"w{i}"], [f"x{i + 1}"]))
    ends = ([helper.make_tensor_value_info(f"x{i}", TensorProto.FLOAT, (rows, _WIDTH))] for i in (0, _DENSE_LAYERS))
    graph = helper.make_graph(nodes, "layers", *ends, tensors)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10), path)
    return {"x0": reals((rows, _WIDTH))}


def _quantized(name, quantize, path):
    source, inputs = files_of(name)
    quantize(source, path)
    return dict(np.load(inputs))


_IMAGE_MODEL, _PER_CHANNEL = "AutoModelForImageClassification", partial(_static_int8, per_channel=True)
_MAKERS = {
    "minilm": partial(_minilm, "model"),
    "resnet50": partial(_exported, "microsoft/resnet-50", _IMAGE_MODEL, reals(IMAGE)),
    "mobilenet_v2": _mobilenet_v2,
    "distilbert": partial(_exported, "distilbert/distilbert-base-uncased", "AutoModel", tokens(TEXT)),
    "dinov2_small": partial(_exported, "facebook/dinov2-small", "AutoModel", reals(IMAGE)),
    "vit_base": partial(_exported, "google/vit-base-patch16-224", _IMAGE_MODEL, reals(IMAGE)),
    "whisper_tiny": partial(_exported, "openai/whisper-tiny", "WhisperModel", reals(SOUND)),
    "whisper_base": partial(_exported, "openai/whisper-base", "WhisperModel", reals(SOUND)),
    "encoder2": partial(_encoder, 2),
    "encoder24": partial(_encoder, 24),
    "minilm_int8": partial(_minilm, "model_quantized"),
    "resnet50_int8": partial(_quantized, "resnet50", _PER_CHANNEL),
    "resnet50_qlinear": partial(_quantized, "resnet50", _qlinear),
    "mobilenet_v2_int8": partial(_quantized, "mobilenet_v2", _PER_CHANNEL),
    "dinov2_small_int8": partial(_quantized, "dinov2_small", _dynamic_int8),
    "whisper_tiny_int8": partial(_quantized, "whisper_tiny", _dynamic_int8),
    "minilm_4_bits": partial(_quantized, "minilm", _four_bits),
    "distilbert_4_bits": partial(_quantized, "distilbert", _four_bits),
    **{name: partial(_dequantized_layers, *settings) for name, settings in DEQUANTIZED.items()},
}
"""Each writes a file at the path that it is given, and returns its inputs."""


def files_of(name):
    """The model in one file, and an .npz of its inputs."""
    path, inputs = FOLDER / f"{name}.onnx", FOLDER / f"{name}.npz"
    if not inputs.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                np.savez(inputs, **_MAKERS[name](path))
        except OSError as error:
            raise models.Unavailable(str(error).partition("\n")[0]) from None
    return path, inputs

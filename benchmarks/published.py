"""Published models, from their hub and unedited, by each road into bufplan. Each must match its own framework."""

import argparse
import time
from pathlib import Path

import models
import numpy as np
import onnxruntime
import torch
import transformers as hf
import verdicts
from huggingface_hub import hf_hub_download

from bufplan.runtime import jit


def _text(batch=2, length=24):
    mask = torch.ones(batch, length, dtype=torch.int64)
    mask[-1, length // 2 + 1 :] = 0
    return {"input_ids": torch.randint(1000, 2000, (batch, length)), "attention_mask": mask}


def _image():
    return {"pixel_values": torch.randn(1, 3, 224, 224)}


MODELS = {
    "sentence-transformers/all-MiniLM-L6-v2": (hf.AutoModel.from_pretrained, _text),
    "microsoft/resnet-50": (hf.AutoModelForImageClassification.from_pretrained, _image),
    "openai/whisper-tiny": (
        lambda name: hf.WhisperModel.from_pretrained(name).encoder,
        lambda: {"input_features": torch.randn(1, 80, 3000)},
    ),
    "google/vit-base-patch16-224": (hf.AutoModelForImageClassification.from_pretrained, _image),
    "sentence-transformers/all-mpnet-base-v2": (hf.AutoModel.from_pretrained, _text),
    "distilbert/distilgpt2": (lambda name: hf.AutoModelForCausalLM.from_pretrained(name, use_cache=False), _text),
    "google-t5/t5-small": (hf.T5EncoderModel.from_pretrained, _text),
}
ONNX = "Xenova/all-MiniLM-L6-v2"
SHAPES = (1, 8), (3, 17), (2, 128), (1, 1)


def _fetched(fetch, name, *more):
    try:
        return fetch(name, *more)
    except OSError as error:
        raise models.Unavailable(str(error).partition("\n")[0]) from None


def _error(got, expected):
    got = got if isinstance(got, tuple) else (got,)
    pairs = zip(map(np.asarray, got), map(np.asarray, expected), strict=True)
    error = np.max([verdicts.error(*pair) for pair in pairs])
    assert error <= 1e-4, f"wrong by {error}"
    return f"{error:.1e}"


@torch.no_grad()
def from_pytorch(name, roads):
    load, make_inputs = MODELS[name]
    model, inputs = _fetched(load, name).eval(), make_inputs()
    expected = model(**inputs).to_tuple()
    if "export" in roads:
        program, start = torch.export.export(model, (), inputs), time.perf_counter()
        main = jit(program)
        seconds = time.perf_counter() - start
        models.row(name, "`torch.export`", _error(main(**inputs), expected), f"{seconds:.0f}")
    if "compile" in roads:
        start = time.perf_counter()
        got = torch.compile(model, backend="bufplan", fullgraph=True)(**inputs).to_tuple()
        models.row(name, "`torch.compile`", _error(got, expected), f"{time.perf_counter() - start:.0f}")


def from_onnx(name):
    path, start = Path(_fetched(hf_hub_download, name, "onnx/model.onnx")), time.perf_counter()
    main, seconds, session = jit(path), time.perf_counter() - start, onnxruntime.InferenceSession(path)
    for shape in SHAPES:
        inputs = {key: value.numpy() for key, value in _text(*shape).items()}
        inputs["token_type_ids"] = np.zeros(shape, np.int64)
        error = _error(main(**inputs), session.run(None, inputs))
        models.row(name, "ONNX, called at {}x{}".format(*shape), error, f"{seconds:.0f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*MODELS, ONNX])
    parser.add_argument("--roads", nargs="+", default=["export", "compile"])
    options = parser.parse_args()
    torch.manual_seed(0)
    models.header("Model", "Road", "Error", "To a callable, s")
    for name in options.names:
        with models.unless_unavailable(name):
            from_onnx(name) if name == ONNX else from_pytorch(name, options.roads)


if __name__ == "__main__":
    main()

"""The time of a call beside onnxruntime's. Each engine has a process of its own, and they take turns."""

import argparse
import tempfile

import models
import numpy as np
import peak
import verdicts
from process import run
from timed_files import DEQUANTIZED, files_of

FLOATS = ["minilm", "resnet50", "mobilenet_v2", "distilbert", "dinov2_small", "vit_base", "whisper_tiny"]
QUANTIZED = {
    "minilm_int8": "minilm",
    "resnet50_int8": "resnet50",
    "resnet50_qlinear": "resnet50",
    "mobilenet_v2_int8": "mobilenet_v2",
    "dinov2_small_int8": "dinov2_small",
    "whisper_tiny_int8": "whisper_tiny",
    "minilm_4_bits": "minilm",
    "distilbert_4_bits": "distilbert",
}
"""Each with the model that it was made of."""
TABLES = {"floats": (FLOATS, 1), "threads": (FLOATS, 2), "quantized": (QUANTIZED, 1), "dequantized": (DEQUANTIZED, 1)}
_ROUNDS = 5


def _is_right(name, got, expected):
    """onnxruntime rounds the activations of dequantized weights too."""
    if name.endswith(("int8", "qlinear")) or name in DEQUANTIZED:
        return verdicts.cosine(got, expected) >= verdicts.LEAST_COSINE
    return verdicts.error(got, expected) <= verdicts.MOST_ERROR


def _fastest_calls(name, threads):
    """Our seconds, theirs, our arena, and the core's peak meanwhile."""
    ours, theirs, peaks = [], [], []
    with tempfile.TemporaryDirectory() as cache:
        for _ in range(_ROUNDS):
            their_figures, expected = run("onnxruntime", *files_of(name), threads=threads)
            figures, got = run("bufplan", *files_of(name), cache=cache, threads=threads)
            assert _is_right(name, got, expected), f"{name} is wrong"
            peaks.append(peak.of_the_core())
            ours.append(figures["call"])
            theirs.append(their_figures["call"])
    return min(ours), min(theirs), figures["arena"], max(peaks)


def compare(names, threads):
    ratios, peaks = [], []
    models.header("Model", "Arena", "bufplan, ms", "onnxruntime, ms", "Ratio", "Share of the peak")
    for name in names:
        with models.unless_unavailable(name):
            ours, theirs, arena, most = _fastest_calls(name, threads)
            peaks.append(most / 1e9)
            path, inputs = files_of(QUANTIZED.get(name, name))
            share = peak.needed_by(path, np.load(inputs)) / (most * threads * ours)
            ratios.append(ours / theirs)
            models.row(
                name, f"{arena:,}", f"{1000 * ours:.1f}", f"{1000 * theirs:.1f}", f"{ratios[-1]:.2f}", f"{share:.0%}"
            )
    models.row("geometric mean", "", "", "", f"{models.geomean(ratios):.2f}", "")
    print(f"\nOne core does {min(peaks):.0f} to {max(peaks):.0f} billion multiply-adds of floats in a second.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("names", nargs="*", help="by default, all the models of the table")
    options = parser.parse_args()
    names, threads = TABLES[options.table]
    compare(options.names or names, threads)


if __name__ == "__main__":
    main()

"""Public files that others have made. They are fetched once, into build/bench/downloads.

A file that is already there is used as it is, so a machine without a network can be given copies.
"""

import hashlib
import urllib.request
from typing import NamedTuple

import models


class Published(NamedTuple):
    repository: str
    commit: str
    path: str
    sha256: str | None = None

    def fetch(self, name):
        if (kept := models.OUT / "downloads" / name).exists():
            return kept
        url = f"https://raw.githubusercontent.com/{self.repository}/{self.commit}/{self.path}"
        try:
            with urllib.request.urlopen(url, timeout=20) as answer:
                data = answer.read()
        except OSError as error:
            raise models.Unavailable(f"cannot fetch {url} to build/bench/downloads/{name}: {error}") from None
        if self.sha256 not in (None, hashlib.sha256(data).hexdigest()):
            raise models.Unavailable(f"{url} is not the file that was published")
        kept.parent.mkdir(parents=True, exist_ok=True)
        kept.write_bytes(data)
        return kept


def _mlperf(task, file, sha256):
    path = f"benchmark/training/{task}/trained_models/{file}.tflite"
    return Published("mlcommons/tiny", "1afd2c9820f795965a6134facd0b4dfae41ef23f", path, sha256)


def _wake_word(name, sha256):
    commit = "05b65922cc433c9df13e98e32a7fe520758c837e"
    return Published("esphome/micro-wake-word-models", commit, f"models/v2/{name}.tflite", sha256)


def _of_tflite_micro(path, sha256):
    commit = "90b983c2b3f1480642e040bbd2ddb37b998f3424"
    return Published("tensorflow/tflite-micro", commit, f"tensorflow/lite/micro/{path}.tflite", sha256)


def _idealloc(commit, path):
    return Published("cappadokes/idealloc", commit, f"{path}.csv")


TINY = {
    "ad": _mlperf("anomaly_detection", "ad01_int8", "87cf24194ef93d1d9b11a591d805526b98008e351655d29883c825c9c106ba24"),
    "kws": _mlperf(
        "keyword_spotting", "kws_ref_model", "aeea436800704fce17b17292e4412630ad856e9d777c044c64ef748a880bd0ae"
    ),
    "resnet8": _mlperf(
        "image_classification",
        "pretrainedResnet_quant",
        "3c002613d1b2475eb51dd78dfb85a546c8ae658dee71cf6ade43b022fe205415",
    ),
    "vww": _mlperf(
        "visual_wake_words", "vww_96_int8", "597a384c8c2c8a1276f04702f25013b7838f2f814f1ca7c174d295b73e3d6b7b"
    ),
    "mcunet_vww": Published(
        "mit-han-lab/tinyengine",
        "47bb283ce9d7e33c6fea623b3792726046dc9cfa",
        "assets/vww.tflite",
        "dfd1a2bec6f170299cba46d797eb7392aca207faa8a26004fffedcdca76befcb",
    ),
}
AUDIO_AND_SEQUENCES = {
    "okay_nabu": _wake_word("okay_nabu", "0689abe1912a95a3318a0d8cb2e67bad0cbcfe3e24dd6e050c75debddfb6f891"),
    "vad": _wake_word("vad", "7aa4db6d5fb7c5358609f6931e7847d303c16a43d178638bc14104f50d7eff5f"),
    "trained_lstm": _of_tflite_micro(
        "examples/mnist_lstm/trained_lstm", "479430996e6d6fce4d2fcd2e370af939918e743bc9a7c90907f09e8bafa59658"
    ),
    "trained_lstm_int8": _of_tflite_micro(
        "examples/mnist_lstm/trained_lstm_int8", "a44e4d8a6c051db582414915ee28ee0462bd47e9f150e4a095fb5a126b88d885"
    ),
    "dtln_noise_suppression": _of_tflite_micro(
        "examples/dtln/dtln_noise_suppression", "91e94316d1a4747dd3bddcf58423927e97213913a9b4210edca3f9402b2ff0fe"
    ),
    "keyword_scrambled": _of_tflite_micro(
        "models/keyword_scrambled", "2335faf0a066193cfbd499ebabcce06629c223ec24afbd1f27aaaf0a4273b1a1"
    ),
    "transpose_conv0": _of_tflite_micro(
        "integration_tests/seanet/transpose_conv/transpose_conv0",
        "70a234e1eb8f1620abe10aeed9212d1d759f57f386c1a4f4465913a4d5800e23",
    ),
}
CHALLENGING = {
    letter: Published(
        "google/minimalloc", "da4726ef17e06e9bf1963813af2d572b6ab73ccd", f"benchmarks/challenging/{letter}.1048576.csv"
    )
    for letter in "ABCDEFGHIJK"
}
LARGE = {
    "G_1": _idealloc("1ca6ee6e7086da534eacc2c6bd79b5d9facbf97b", "benchmarks/iopddl/G_1"),
    "S_1": _idealloc("9706a1ec5d2643bb2694a2d005e2ffa26651ab2b", "benchmarks/iopddl/S_1"),
    "Y_1": _idealloc("9706a1ec5d2643bb2694a2d005e2ffa26651ab2b", "benchmarks/iopddl/Y_1"),
    "pangu_2.6B": _idealloc("f4afb660c7f8449da703b5ddc17345220f35cacc", "coreba/tests/data/pangu_2.6B"),
    "resnet50": _idealloc("f4afb660c7f8449da703b5ddc17345220f35cacc", "coreba/tests/data/resnet50"),
}

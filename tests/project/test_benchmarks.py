"""A benchmark that lacks a file says so, and goes on."""

import hashlib
import io
import urllib.error
from unittest import mock

import downloads
import models
import numpy as np
import pytest

FILE = downloads.Published("owner/repository", "commit", "file", hashlib.sha256(b"published").hexdigest())


@pytest.fixture
def network(tmp_path):
    with mock.patch.object(models, "OUT", tmp_path), mock.patch("urllib.request.urlopen") as urlopen:
        yield urlopen


def test_a_file_is_fetched_once(network):
    network.return_value = io.BytesIO(b"published")
    assert FILE.fetch("name").read_bytes() == FILE.fetch("name").read_bytes() == b"published"
    assert network.call_count == 1


@pytest.mark.parametrize(
    ("answer", "reason"), [(urllib.error.URLError("no route"), "no route"), (io.BytesIO(b"other"), "is not the file")]
)
def test_a_row_that_cannot_run_says_why(network, capsys, tmp_path, answer, reason):
    network.side_effect = [answer]
    with models.unless_unavailable("row"):
        FILE.fetch("name")
    printed = capsys.readouterr().out
    assert printed.startswith(f"| row | {models.NOT_RUN}: ") and reason in printed and not [*tmp_path.iterdir()]


def test_a_wrong_result_is_not_excused():
    with pytest.raises(AssertionError), models.unless_unavailable("row"):
        raise AssertionError


def test_float_ends_come_and_go_and_change_no_result():
    quantized = pytest.importorskip("quantized", reason="needs the extra `micro`", exc_type=ImportError)
    import float_ends

    net = quantized.Net()
    y = net.dense(x := net.input(1, 20), 9)
    plain, (bytes_,) = net.file(y), net.sample()
    (expected,), with_ends = quantized.reference(plain, [bytes_]), float_ends.added(plain)
    (real,) = quantized.reference(with_ends, [(bytes_.astype(np.float32) - x.zero) * np.float32(x.scale)])
    np.testing.assert_array_equal(np.round(real / y.scale + y.zero), expected)
    np.testing.assert_array_equal(quantized.reference(float_ends.removed(with_ends), [bytes_])[0], expected)
    assert float_ends.removed(plain) == plain

"""Recipes give what NumPy gives, from each kind of source and in pieces of any size."""

import os
import random
from unittest import mock

import numpy as np
import pytest

from bufplan.base import weights
from bufplan.base.errors import BufplanError
from bufplan.base.mappings import MappedFiles
from bufplan.base.sources import FileRange, HexDigits, InputFile
from bufplan.base.weights import Image, Weight


def in_a_file(path, data):
    path.write_bytes(b"head" + data + b"tail")
    return InputFile.at(path).part(4, len(data))


def random_shape(rng):
    shape = [1] * rng.randint(1, 4)
    for factor in (2, 2, 2, 3, 3, 5):
        shape[rng.randrange(len(shape))] *= factor
    return shape


@pytest.mark.parametrize("seed", range(60))
def test_any_recipe(seed, tmp_path):
    rng = random.Random(seed)
    dtype = np.dtype(rng.choice(["i1", "f2", "f4", "i8", "c16"]))
    array = np.random.default_rng(seed).permutation(360).astype(dtype).reshape(random_shape(rng))
    weight = [
        Weight.of(array),
        Weight.of(np.asfortranarray(array)),
        Weight.dense(in_a_file(tmp_path / "raw", array.tobytes()), dtype.itemsize, array.shape),
        Weight.dense(
            HexDigits(in_a_file(tmp_path / "hex", array.tobytes().hex().encode())), dtype.itemsize, array.shape
        ),
    ][seed % 4]
    for _ in range(rng.randint(0, 3)):
        shape = random_shape(rng)
        axes = rng.sample(range(len(shape)), len(shape))
        array, weight = array.reshape(shape).transpose(axes), weight.reshaped(shape).transposed(axes)
    most = rng.choice([1, 7, 50, 400])
    with mock.patch.multiple(weights, _SHORTEST_PIECE=1, _PIECES=1, _LONGEST_PIECE=most * dtype.itemsize):
        pieces = list(weight.pieces(dtype))
    assert max(map(len, pieces)) <= most
    np.testing.assert_array_equal(np.concatenate(pieces), array.ravel())
    np.testing.assert_array_equal(weight.array(dtype), array, strict=True)


def test_tied_weights_are_stored_once_if_their_recipes_agree():
    array, image = np.arange(6, dtype=np.int8).reshape(2, 3), Image()
    weight = Weight.of(array)
    added = weight, Weight.of(array[:]).reshaped([6]), weight.transposed([1, 0]), Weight.of(array.copy())
    assert [image.add(own, 8) for own in added] == [0, 0, 8, 16]
    assert image.add(weight, 8, may_share=False) == 24
    assert list(b"".join(image.chunks()))[:14] == [0, 1, 2, 3, 4, 5, 0, 0, 0, 3, 1, 4, 2, 5]


def rewrite_in_secret(path):
    before = path.stat()
    while path.stat().st_ctime_ns == before.st_ctime_ns:
        path.write_bytes(bytes(before.st_size))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize(
    ("accident", "said"),
    [(rewrite_in_secret, "changed"), (lambda path: os.truncate(path, 6), "changed"), (os.unlink, "vanished")],
)
def test_a_file_that_is_no_longer_the_same(accident, said, tmp_path):
    weight = Weight.dense(in_a_file(tmp_path / "file", b"12345678"), 1, [8])
    accident(tmp_path / "file")
    with pytest.raises(BufplanError, match=f"file: error: the file {said} while it was being compiled"):
        weight.array(np.uint8)


def test_a_mapped_array_is_read_from_its_file_unless_it_was_changed(tmp_path):
    for name in "ab":
        np.arange(4096, dtype=np.float32).tofile(tmp_path / name)
    kept, changed = (np.memmap(tmp_path / name, np.float32, "c", 8, (40, 100)) for name in "ab")
    changed[3, 5] = -1
    for array, is_in_the_file in ((kept, True), (kept.T[1::2], True), (kept[::-1], False), (changed, False)):
        weight = MappedFiles().weight_of(array)
        assert isinstance(weight.source, FileRange) == is_in_the_file
        np.testing.assert_array_equal(weight.array(np.float32), array)

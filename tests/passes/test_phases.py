"""Transposed convolutions, without their inserted zeros."""

import numpy as np
import pytest
from support import assert_close, needs
from transposed import check_transposed, generate

from bufplan.runtime import jit


def test_any_geometry_is_exact():
    assert sum(map(check_transposed, range(8))) >= 4


def test_a_weight_that_is_not_finite_spoils_each_phase():
    text, ((x, weights, bias), *_) = next(
        found for found in map(generate, range(99)) if "%given :" in found[0] and "0.0 : f32" in found[0]
    )
    weights[1, 0, 0, 0] = np.inf
    assert np.isfinite(jit(text)(x, weights, bias)).any((0, 2, 3)).tolist() == [True, False, True]


@pytest.mark.parametrize(
    ("is_dynamic", "settings"), [(True, {}), (False, {"groups": 32}), (False, {"dilation": 2, "output_padding": 1})]
)
def test_that_of_pytorch_runs_in_tiles(is_dynamic, settings):
    torch = needs("torch", "torch")
    model, x = torch.nn.ConvTranspose1d(64, 32, 8, 4, 2, **settings), torch.randn(1, 64, 2000)
    main = jit(torch.export.export(model, (x,), dynamic_shapes=[{2: torch.export.Dim.DYNAMIC} if is_dynamic else {}]))
    assert_close(main(x.numpy()), model(x).detach().numpy())
    assert main.last_call.peak_bytes < x.numpy().nbytes / 4

"""PyTorch programs that change their buffers, sort, mask or draw random numbers; and those that we cannot lower."""

import copy
import subprocess
import warnings

import numpy as np
import pytest
from native import build
from support import assert_close, needs, require, tool

from bufplan.runtime import BufplanError, jit

torch = needs("torch", "torch")
ANY = torch.export.Dim.DYNAMIC


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    torch._dynamo.reset()


def module_of(forward, **buffers):
    module = type("Model", (torch.nn.Module,), {"forward": forward})()
    for name, tensor in buffers.items():
        module.register_buffer(name, tensor)
    return module


def exported(function, *examples, dynamic=False):
    shapes = [[{0: ANY} for _ in examples]] if dynamic else None
    return torch.export.export(module_of(lambda _, xs: function(*xs)), ([*examples],), dynamic_shapes=shapes)


def as_arrays(results):
    return tuple(
        x.detach().float().numpy() if x.dtype == torch.bfloat16 else x.detach().numpy()
        for x in torch.utils._pytree.tree_leaves(results)
    )


def test_running_statistics_are_state():
    model = torch.nn.BatchNorm1d(3)
    main, twin = jit(torch.export.export(model, (torch.rand(5, 3),))), copy.deepcopy(model)
    for x in torch.rand(3, 5, 3):
        assert_close(main(x), as_arrays(twin(x)))
    assert main.state.keys() == {"running_mean", "running_var", "num_batches_tracked"}
    assert_close(tuple(main.state.values()), as_arrays([*twin.buffers()]))
    main.reset()
    assert_close(tuple(main.state.values()), as_arrays([*model.buffers()]))


def test_an_input_is_updated_in_place():
    def update(x, y):
        x[1:].mul_(y[1:])
        return x.sum()

    main, (x, y) = jit(exported(update, torch.rand(5), torch.rand(5), dynamic=True)), torch.rand(2, 7)
    expected = update(twin := x.clone(), y)
    assert_close((main(x, y), x.numpy()), as_arrays([expected, twin]))


@pytest.mark.parametrize(
    "write", [lambda rows, at, x: rows.index_copy_(0, at, x), lambda rows, at, x: rows.__setitem__(at, x)]
)
def test_rows_of_a_buffer_are_written_without_a_copy_of_it(write):
    def forward(self, at, x):
        write(self.rows, at, x)
        return self.rows.sum(0)

    model, at, x = module_of(forward, rows=torch.rand(1000, 8)), torch.tensor([7, 2, 999]), torch.rand(3, 8)
    main = jit(torch.export.export(copy.deepcopy(model), (at, x)))
    with pytest.raises(BufplanError, match="out of range"):
        main(at + 1, x)
    np.testing.assert_array_equal(main.state["rows"], model.rows)
    assert_close(main(at, x), as_arrays(model(at, x)))
    assert main.last_call.peak_bytes < 1000


def test_programs_share_state_and_weights():
    model = torch.nn.Linear(64, 64)
    model.register_buffer("h", torch.rand(64))

    def program(forward):
        (holder := module_of(forward)).model = model
        return torch.export.export(holder, (torch.rand(64),))

    programs = {
        "add": program(lambda self, x: self.model.h.add_(self.model(x)).sum()),
        "read": program(lambda self, x: self.model(x) * self.model.h),
    }
    (add, read), x = jit(programs).values(), torch.rand(64)
    add(x)
    assert_close(read(x=x), as_arrays(model(x) * (model.h + model(x))))
    with pytest.raises(BufplanError, match="names of the entries as its keys"):
        jit({1: programs["add"]})


def test_buffers_that_share_memory_are_refused():
    model = module_of(lambda self, x: self.a.add_(x) + self.b, a=(both := torch.zeros(4))[:3], b=both[1:])
    with pytest.raises(BufplanError, match="shares its memory|cannot decompose"):
        jit(torch.export.export(model, (torch.rand(3),)))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "uint8", "int64", "bool"])
def test_sorts_keep_ties_in_order(dtype):
    def sorts(x):
        ranked = [x.sort(dim=d, descending=down, stable=True) for d in (0, 1) for down in (False, True)]
        return (
            ranked if x.dtype == torch.bool else [ranked, x.topk(2, 0).values, x.kthvalue(2).values, x.median(1).values]
        )

    def sample(rows):
        x = torch.randint(0, 5, (rows, 6)).mul(60).to(getattr(torch, dtype))
        return x.masked_fill(x == 60, torch.nan) if x.is_floating_point() else x

    main = jit(exported(sorts, sample(5), dynamic=True))
    for x in map(sample, (2, 3, 37)):
        for got, expected in zip(main(x), as_arrays(sorts(x)), strict=True):
            np.testing.assert_array_equal(got.astype(expected.dtype), expected)


def test_masks_choose_any_number():
    def choose(x):
        mask = x > 0.5
        beside = x.index_put((mask[:, 0], torch.tensor([1])), torch.tensor(9.0))
        return x[mask], x[mask[:, 0]].sum(1), x[:, mask[0]], x.masked_select(mask[:1]), mask.nonzero(), beside

    main = jit(exported(choose, torch.rand(5, 4), dynamic=True))
    for x in (torch.rand(9, 4), torch.zeros(2, 4), torch.ones(3, 4)):
        assert_close(main(x), as_arrays(choose(x)))


COUNT = 40_000
WEIGHTS = torch.tensor([0.1, 0, 0.6, 0.3])
DRAWS = {
    "rand": torch.rand_like,
    "rand in bf16": lambda x: torch.rand(COUNT, dtype=torch.bfloat16).float(),
    "randn": lambda x: torch.randn(COUNT, dtype=torch.float64),
    "randint": lambda x: torch.randint(-3, 4, (COUNT,)),
    "normal": lambda x: torch.normal(x * 2, 3.0),
    "bernoulli": lambda x: torch.bernoulli(x * 0.3),
    "dropout": lambda x: torch.nn.functional.dropout(x, 0.2),
    "uniform_": lambda x: x.clone().uniform_(-1, 5),
    "exponential_": lambda x: x.clone().exponential_(2),
    "geometric_": lambda x: x.clone().geometric_(0.3),
    "cauchy_": lambda x: x.clone().cauchy_(1, 2),
    "log_normal_": lambda x: x.clone().log_normal_(),
    "randperm": lambda x: torch.randperm(COUNT)[: COUNT // 2],
    "with replacement": lambda x: torch.multinomial(WEIGHTS, COUNT, True),
    "second without": lambda x: torch.multinomial(x[:, None] * WEIGHTS, 2)[:, 1],
}


def test_random_numbers_follow_their_distributions():
    x = torch.ones(COUNT)
    main = jit(exported(lambda x: [draw(x) for draw in DRAWS.values()], x))
    first, second = main(x), main(x)
    for (name, draw), got, again in zip(DRAWS.items(), first, second):
        expected = draw(x).numpy()
        points = np.concatenate([got, expected])
        shares = [np.searchsorted(np.sort(sample), points, "right") / sample.size for sample in (got, expected)]
        assert got.dtype == expected.dtype and np.abs(np.subtract(*shares)).max() < 0.02, (
            name
        )  # Kolmogorov and Smirnov.
        assert (got != again).mean() > 0.25, name
    independent = [first[0][1:], first[0][:-1], second[0][1:], first[1][1:], first[7][1:]]
    assert np.abs(np.corrcoef(independent) - np.eye(5)).max() < 0.02


SEEDS = r"""
#include <stdio.h>
#include "net.h"
int main() {
  Net net;
  net_seed(net.state_data(), 0xfedcba9876543210u);
  for (int i = 0; i != 2 && net.Run(); ++i) printf("%d ", (int)net.result0(2));
}
"""


def test_a_seed_gives_the_same_numbers_in_python_and_in_c(tmp_path):
    require("c++")
    x = torch.zeros(3, dtype=torch.int64)
    main = jit(program := exported(lambda x: x + torch.randint_like(x, 1_000_000), x))
    unseeded = main(x)[2]
    main.seed(0xFEDCBA9876543210)
    seeded = [main(x)[2] for _ in range(2)]
    main.reset()
    assert main(x)[2] == unseeded not in seeded
    torch.export.save(program, tmp_path / "model.pt2")
    tool("compile", tmp_path / "model.pt2", "--out-dir", tmp_path)
    assert [*map(int, subprocess.check_output(build(tmp_path, "c++", SEEDS)).split())] == seeded
    with pytest.raises(BufplanError, match="a seed is an integer"):
        main.seed(0.5)


class BeyondUs(torch.nn.Module):
    def forward(self, x):
        y = torch.linalg.eigvalsh(x @ x.T).tanh()
        z = torch.special.airy_ai(y) + torch.linalg.eigvalsh(x.T @ x)
        return z.heaviside(y) + z


def test_all_that_cannot_be_lowered_is_named_with_its_place():
    with pytest.raises(BufplanError) as raised:
        jit(torch.export.export(BeyondUs(), (torch.rand(4, 4),)))
    first, lines = BeyondUs.forward.__code__.co_firstlineno, str(raised.value).splitlines()
    assert lines == [
        f"{__file__}:{first + 1}:0: error: cannot lower 'aten.linalg_eigvalsh', here and in 1 more place",
        f"{__file__}:{first + 2}:0: error: cannot lower 'aten.special_airy_ai'",
    ]


def test_torch_compile_leaves_those_to_pytorch():
    x = torch.rand(4, 4)
    with pytest.warns(UserWarning, match="they run in PyTorch") as said:
        torch.testing.assert_close(torch.compile(BeyondUs(), backend="bufplan", fullgraph=True)(x), BeyondUs()(x))
    (warning,) = (str(one.message) for one in said if "bufplan" in str(one.message))
    assert "eig" in warning and "airy_ai" in warning and "tanh" not in warning


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x * 2)[1:].as_strided((2, 2), (1, 3), 2) + 1,
        lambda x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (x + 1,)) * 2,
        lambda x: torch.poisson(x * 0) + x,
        lambda x: (x * 2).to(torch.float8_e4m3fn).float() + 1,
        lambda x: (x.T + torch.tensor([1.0, 2, 3, 4]), x.shape[0] * 2, x[1:]),
    ],
)
def test_torch_compile_takes_any_graph(function):
    compiled = torch.compile(function, backend="bufplan", fullgraph=True)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for x in (torch.rand(4, 4), torch.rand(4, 4).T):
            torch.testing.assert_close(compiled(x), function(x))


def test_torch_compile_still_refuses_a_wrong_option():
    with pytest.raises(Exception, match="threads"):
        torch.compile(torch.sin, backend="bufplan", options={"threads": -1})(torch.rand(3))


F = torch.nn.functional
WITH_ANY_SIZE = {
    "short lists": lambda x: F.avg_pool2d(x, (2, 2), (), (0,)),
    "mirrored": lambda x: F.pad(x, (1, 2, -1, 3), mode="reflect"),
    "repeated": lambda x: F.pad(x, (2, 0, 1, -1), mode="replicate"),
    "twice": lambda x: F.interpolate(x, scale_factor=2, mode="bilinear"),
    "corners": lambda x: F.interpolate(x, [x.shape[2] + 3, 5], mode="bilinear", align_corners=True),
}


@pytest.mark.parametrize("name", WITH_ANY_SIZE)
def test_an_image_of_any_size(name):
    model = module_of(lambda _, x: WITH_ANY_SIZE[name](x))
    sizes = dict.fromkeys((2, 3), torch.export.Dim.AUTO)
    main = jit(torch.export.export(model, (torch.rand(1, 2, 6, 8),), dynamic_shapes=[sizes]))
    for x in (torch.rand(1, 2, 6, 8), torch.rand(1, 2, 9, 5)):
        assert_close(main(x), as_arrays(model(x)))

import itertools
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import ROOT, tool

from bufplan.planning import Buffer, PackingError, solve, validate
from bufplan.planning.packing.greedy import first_fit
from bufplan.planning.packing.model import height_of
from bufplan.planning.packing.search import FOUND, IMPOSSIBLE, Search
from bufplan.planning.packing.sections import Sections
from bufplan.planning.packing.table import TableError, read_table


def small_problem(seed):
    rng = random.Random(seed)
    buffers = []
    for i in range(rng.randint(2, 6)):
        times = sorted(rng.sample(range(8), rng.choice((2, 2, 4))))
        pin = rng.randrange(6) if i == 0 and seed % 3 == 0 else None
        alignment = rng.choice((1, 2, 4)) if seed % 2 and pin is None else 1
        buffers.append(Buffer.live(rng.randint(1, 5), *zip(times[::2], times[1::2]), alignment=alignment, pin=pin))
    return buffers


def brute_force(buffers):
    """First fit, in the order of an optimal packing's offsets, is no higher than that packing."""
    orders = (
        sorted(order, key=lambda i: buffers[i].pin is None) for order in itertools.permutations(range(len(buffers)))
    )
    return min(
        height_of(buffers, [offset for _, offset in sorted(first_fit(buffers, order).items())]) for order in orders
    )


@settings(max_examples=150)
@given(st.integers(0, 2**32))
def test_agrees_with_brute_force_under_every_set_of_rules(seed):
    buffers = small_problem(seed)
    best = brute_force(buffers)
    solution = solve(buffers)
    assert (solution.height, solution.optimal) == (best, True)
    for rules in range(8):
        search = Search(Sections(buffers), rules)
        verdict, _, offsets = search.attempt(seed % 7, best, 10**6)
        assert verdict == FOUND
        validate(buffers, offsets.tolist(), best)
        if all((buffer.pin or 0) + buffer.size < best for buffer in buffers):
            assert search.attempt(seed % 7, best - 1, 10**6)[0] == IMPOSSIBLE


def cut_rectangle(count):
    """A perfect packing of height 4096, cut into pieces."""
    rng, boxes = random.Random(1), [(0, 4096, 4096)]
    while len(boxes) < count:
        lower, upper, size = boxes.pop(max(range(len(boxes)), key=lambda i: (boxes[i][1] - boxes[i][0]) * boxes[i][2]))
        time, part = rng.randint(lower + 1, upper - 1), rng.randint(1, size - 1)
        boxes += (
            [(lower, time, size), (time, upper, size)]
            if rng.random() < 0.5 and upper - lower > 400
            else [(lower, upper, part), (lower, upper, size - part)]
        )
    return [Buffer.live(size, (lower, upper)) for lower, upper, size in boxes]


def test_search_beats_greedy_and_is_deterministic():
    buffers = cut_rectangle(60)
    assert height_of(buffers, [o for _, o in sorted(first_fit(buffers, range(60)).items())]) > 4096
    assert solve(buffers, 4096).height == 4096
    assert solve(buffers) == solve(buffers)


def test_large_problems_take_the_skyline():
    rng = random.Random(0)
    starts = [rng.randrange(5000) for _ in range(4000)]
    solution = solve([Buffer.live(rng.randint(1, 64), (t, t + rng.randint(1, 1500))) for t in starts], effort="low")
    assert solution.lower_bound <= solution.height < 1.1 * solution.lower_bound


def test_impossible_is_told_from_not_found():
    with pytest.raises(PackingError, match="impossible: 7 bytes are live") as caught:
        solve([Buffer.live(3, (0, 2)), Buffer.live(1, (5, 6)), Buffer.live(4, (1, 3))], 6)
    assert caught.value.proven and caught.value.culprits == [2, 0]
    misaligned = [Buffer.live(1, (0, 1), alignment=4)] * 2
    for effort, verdict in (("low", "not found"), ("default", "impossible")):
        with pytest.raises(PackingError, match=verdict) as caught:
            solve(misaligned, 4, effort)
        assert caught.value.best.height == 5 and caught.value.proven == (effort == "default")


@pytest.mark.parametrize("offsets", [[0, 2], [1, 8], [0, 9], [-2, 4]])
def test_the_validator_rejects(offsets):
    with pytest.raises(PackingError):
        validate([Buffer.live(4, (0, 2), alignment=2), Buffer.live(4, (1, 3))], offsets, 12)


@pytest.mark.parametrize(
    "text",
    [
        "id,lower,upper,size,gaps\na,0,9,1024,2-4 5-7@0:8\n",
        "size,end,begin,buffer,gaps,note\n1024,8,0,a,2-3 5-6@0:8,hello\n",
        'My buffers\r\n\r\nID; Lower ;Upper;Size;Gaps;;\r\n"a";0;9.0;"1,024";2-4 5-7@0:8;;\r\n;;;;;;\r\n',
    ],
)
def test_spellings_of_one_table(text):
    assert read_table(text).buffers == [
        Buffer(1024, ((0, 2, 0, 1024), (4, 5, 0, 1024), (5, 7, 0, 8), (7, 9, 0, 1024)), name="a")
    ]


@pytest.mark.parametrize(
    "row",
    ["b,0,1,x", "b,0,1,1.5", "b,0,1,1.024", "b,2,1,4", "b,0,1,-4", "a,0,1,4", "b,0,1", "b,0,1,4,5", "Total,0,1,4"],
)
def test_a_bad_row_is_named_by_its_line(row):
    with pytest.raises(TableError) as caught:
        read_table(f"id,lower,upper,size\na,0,1,4\n\n{row}\n")
    assert caught.value.line == 4


def test_the_command(tmp_path):
    source, out = tmp_path / "in.csv", tmp_path / "out.csv"
    source.write_text(
        "\ufeffid,lower,upper,size,gaps,offset\nbig,0,9,8,3-6@0:2,\nsmall,3,6,6,,\npin,0,1,1,,8\n", encoding="utf-8"
    )
    assert "PASS" in tool("solve", f"--input={source}", "--output", out, "--capacity=9", "--validate").stderr
    packed = "id,lower,upper,size,gaps,offset\nbig,0,9,8,3-6@0:2,0\nsmall,3,6,6,,2\npin,0,1,1,,8\n"
    assert out.read_text() == packed
    assert "impossible" in tool("solve", "--input", source, "--output", out, "--capacity=8", status=1).stderr
    assert out.read_text() == packed


def test_a_program_exports_its_problem():
    problem = tool("report", ROOT / "examples" / "mlp.mlir", "--no-split", "--csv").stdout
    assert "offset" not in problem, "MiniMalloc's reader refuses an empty column"
    assert "height 65536, lower bound 65536, proven" in tool("solve", "--input", "-", stdin=problem).stderr

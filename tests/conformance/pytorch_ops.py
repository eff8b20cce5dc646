"""PyTorch's ops, from the list that its own tests use, with that list's sample arguments, in each dtype."""

import contextlib
import copy
import gc
import io
import itertools
import random
import re
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
import torch
from torch._export.utils import _collect_all_valid_cia_ops
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.testing._internal.common_methods_invocations import BinaryUfuncInfo, UnaryUfuncInfo, op_db
from torch.utils import _pytree as pytree

from bufplan.importers.pytorch.calls import as_array
from bufplan.runtime import BufplanError, jit

from .verdicts import TOLERANCES, Row, as_infinite, as_tuple, difference, first_line, joint_tolerance, with_edges

DTYPES = "float32 int64 bool uint8 int8 int16 int32 float16 bfloat16 float64 complex64".split()
OPEN = "open_sizes"
SPLAT_DTYPES = (torch.float32, torch.int64)
PROBES = 2  # An op that is refused in its first two dtypes is not tried in the others.
SAMPLES, MORE_SAMPLES = 3, 10  # For each dtype, and for an op's first.
MOST_SAMPLES, MOST_ELEMENTS = 200, 20_000
DISTRIBUTIONS = "normal|uniform|bernoulli|multinomial|cauchy|exponential|geometric|log_normal"
UNDEFINED = re.compile(rf"(^|_)empty|^resize|^jiterator|rand|dropout|rrelu|^({DISTRIBUTIONS})")
"""The ops whose results are random, or are memory that nothing has written."""
DROPOUT = {"nn.functional.multi_head_attention_forward": 9}
"""The position of `dropout_p`, behind the tensor, where samples give it no name."""
SORTED = {"bucketize": 1, "searchsorted": 0}
"""The position of a tensor that must be in order, and so gets no edge values."""
OPEN_TIES = {"kthvalue": 1, "topk": 1, "median": 0}
"""Of equal elements, these may give the index of any. It is the position of `dim`, behind the tensor."""
CASTS = {"byte", "char", "short", "int", "long", "to"}
"""C++ leaves open what becomes of a float that an integer cannot hold."""


def _save_fixed_costs():
    """Each decomposition lists all composite ops and builds 20,000 annotations, which takes longer than all the rest."""
    torch._ops.Callable = type("Callable", (), {"__class_getitem__": lambda cls, _: None})
    torch.export.exported_program._collect_all_valid_cia_ops = partial(set, _collect_all_valid_cia_ops())
    gc.freeze()


@cache
def _ops():
    _save_fixed_costs()
    return {op.full_name: op for op in op_db if not UNDEFINED.search(op.name)}


def names():
    return list(_ops())


@dataclass
class Splat:
    """A tensor that the program fills with one number. A converter may fold the ops on it."""

    shape: tuple
    number: object
    dtype: object


@dataclass
class Sample:
    """One call of an op. Its tensors are the arguments of the program, and all else is built in."""

    op: object
    leaves: list
    structure: object
    number: int

    @property
    def tensors(self):
        return [leaf for leaf in self.leaves if isinstance(leaf, torch.Tensor)]

    def __call__(self, tensors):
        given = iter(tensors)
        leaves = [next(given) if isinstance(leaf, torch.Tensor) else leaf for leaf in self.leaves]
        leaves = [torch.full(x.shape, x.number, dtype=x.dtype) if isinstance(x, Splat) else x for x in leaves]
        arguments, named = pytree.tree_unflatten(leaves, self.structure)
        return [leaf for leaf in pytree.tree_leaves(self.op(*arguments, **named)) if isinstance(leaf, torch.Tensor)]

    def __str__(self):
        shown = (f"{str(x.dtype)[6:]}{list(x.shape)}" if isinstance(x, torch.Tensor) else x for x in self.leaves)
        return str(pytree.tree_unflatten([*shown], self.structure)).replace("'", "")

    def expected(self, tensors):
        """None if PyTorch refuses."""
        with contextlib.suppress(Exception):
            return [as_array(result) for result in self([tensor.clone() for tensor in tensors])]

    def exported(self, tensors):
        """What PyTorch computes once it has exported the op. Some of its kernels drop a NaN that this keeps."""
        program = torch.export.export(Calls([self]), ([tensors],)).run_decompositions({})
        with sdpa_kernel(SDPBackend.MATH):  # Attention stays one op, and its fast kernel is such a one.
            return [as_array(result) for result in program.module()([[tensor.clone() for tensor in tensors]])[0]]


class Calls(torch.nn.Module):
    def __init__(self, samples):
        super().__init__()
        self.samples = samples

    def forward(self, groups):
        return [sample(tensors) for sample, tensors in zip(self.samples, groups)]


def _with_what_it_points_at(op, x, *others, **named):
    """In the place of its indices."""
    found = op.op(x, *others, **named)
    if isinstance(found, torch.Tensor) or not x.ndim:
        return found
    dim = named.get("dim", (*others, -1, -1)[OPEN_TIES[op.name]])
    return found.values, x.gather(dim, found.indices if found.indices.ndim == x.ndim else found.indices.unsqueeze(dim))


def _on_splats(sample, dtype):
    """Its variants on a positive and on a negative number, if it makes a result like its first operand."""
    if sample.tensors[0].numel() < 2 or sample.expected(sample.tensors)[0].shape != sample.tensors[0].shape:
        return
    for sign in (1, -1):
        leaves = [*sample.leaves]
        for position, leaf in enumerate(leaves):
            if isinstance(leaf, torch.Tensor) and leaf.dtype == dtype and leaf.numel():
                size = abs(leaf.flatten()[0].item())
                leaves[position] = Splat(leaf.shape, size if position else sign * size, dtype)
        yield replace(sample, leaves=leaves)


def _samples(op, dtype, count, left_out):
    torch.manual_seed(0)
    found, function = [], partial(_with_what_it_points_at, op) if op.name in OPEN_TIES else op.op
    for number, given in enumerate(itertools.islice(op.sample_inputs("cpu", dtype), MOST_SAMPLES)):
        sample = Sample(function, *pytree.tree_flatten(((given.input, *given.args), given.kwargs)), number)
        is_random = given.args[DROPOUT[op.name]] if op.name in DROPOUT else given.kwargs.get("dropout_p")
        if (
            number not in left_out
            and not is_random
            and all(x.layout == torch.strided and x.numel() <= MOST_ELEMENTS for x in sample.tensors)
        ):
            sample.leaves = [
                x.detach().contiguous().clone() if isinstance(x, torch.Tensor) else x for x in sample.leaves
            ]
            found.append(sample)
    random.Random(str(dtype)).shuffle(found)
    found.sort(key=lambda sample: not any(x.numel() > 1 for x in sample.tensors))
    half = [*found[: count - 1], *found[count - 1 :][-1:]]  # One of them is empty or of one element, if there is any.
    chosen = [sample for sample in half if sample.expected(sample.tensors)]
    if dtype in SPLAT_DTYPES and chosen and chosen[0].tensors:
        chosen += [sample for sample in _on_splats(chosen[0], dtype) if sample.expected(sample.tensors)]
    return chosen


def _as_tensor(array, like):
    bits = array.view(np.int16) if like.dtype == torch.bfloat16 else array
    return torch.from_numpy(bits.copy()).view(like.dtype)


def _inputs(op, dtype, samples):
    """Each kind of values, with the tensors for all samples."""
    yield "ordinary", [sample.tensors for sample in samples]
    is_elementwise, rng = isinstance(op, UnaryUfuncInfo | BinaryUfuncInfo), np.random.default_rng(0)
    kinds = [
        "small",
        *["large"] * (is_elementwise or not dtype.is_floating_point),
        *["not finite"] * dtype.is_floating_point,
    ]
    if dtype.is_complex or (op.name in CASTS and dtype.is_floating_point):
        return
    for kind, share in itertools.product(kinds, (0.9, 0.7, 0.5) if is_elementwise else (0.05, 0.5)):

        def changed(tensor, position, kind=kind, share=share):
            may_change = not position or is_elementwise or kind == "small" and dtype.is_floating_point
            is_data = tensor.dtype == dtype and may_change and position != SORTED.get(op.name)
            return _as_tensor(with_edges(as_array(tensor), kind, rng, share), tensor) if is_data else tensor

        yield kind, [[changed(tensor, i) for i, tensor in enumerate(sample.tensors)] for sample in samples]


def _difference(sample, tensors, got, expected, scales):
    """The result of the same op in `f64` is right too."""
    narrow = [x.dtype for x in tensors if x.is_floating_point()]
    exact = narrow and sample.expected([x.double() if x.dtype in narrow else x for x in tensors])
    for number, (mine, wanted) in enumerate(zip(got, expected)):
        rtol = max(TOLERANCES.get(str(dtype).removeprefix("torch."), 0) for dtype in (wanted.dtype, *narrow))
        atol = joint_tolerance(wanted, rtol) if scales else rtol
        also = exact[number] if exact and wanted.dtype.kind not in "biu" else None
        if problem := difference(as_infinite(mine, wanted) if scales else mine, wanted, rtol, atol, also):
            at = re.search(r"at (\[.*\])", problem)
            alike = [
                x[tuple(map(int, re.findall(r"\d+", at[1])))].item() for x in tensors if at and x.shape == wanted.shape
            ]
            return f"result {number}: {problem}, from {alike}, in {sample}"
    return None


def _fails_in_pytorch(program, groups):
    """Some exports assert what is false, such as that `masked_select` broadcasts nothing."""
    try:
        program.module()(copy.deepcopy(groups))
    except RuntimeError as error:
        return "Runtime assertion failed" in str(error)
    return False


def _check(op, dtype, samples, has_open_sizes):
    """The verdict on some samples that are compiled together, and a message. None if PyTorch cannot export them rightly."""
    arguments = ([sample.tensors for sample in samples],)
    sizes = pytree.tree_map(lambda x: [torch.export.Dim.AUTO] * x.ndim, arguments) if has_open_sizes else None
    try:
        with contextlib.redirect_stderr(io.StringIO()):
            program = torch.export.export(Calls(samples), arguments, dynamic_shapes=sizes)
    except Exception:
        return None, ""
    try:
        main = jit(program)
    except BufplanError as error:
        return "refused", first_line(error.message)
    counts = [len(sample.expected(sample.tensors)) for sample in samples]
    for kind, groups in _inputs(op, dtype, samples):
        expected = [sample.expected(tensors) for sample, tensors in zip(samples, groups)]
        groups = [tensors if wanted else sample.tensors for sample, tensors, wanted in zip(samples, groups, expected)]
        try:
            results = list(as_tuple(main(groups)))
        except BufplanError as error:
            if _fails_in_pytorch(program, groups):
                return None, ""
            return "wrong", f"{kind}: {first_line(error.message)}, in {samples[0]}"
        for sample, tensors, wanted, count in zip(samples, groups, expected, counts):
            got, results = results[:count], results[count:]
            scales = not isinstance(op, UnaryUfuncInfo | BinaryUfuncInfo)
            problem = wanted and _difference(sample, tensors, got, wanted, scales)
            if problem and (
                kind != "not finite" or _difference(sample, tensors, got, sample.exported(tensors), scales)
            ):
                return "wrong", f"{kind}: {problem}"
    return "right", ""


def _check_in_parts(check, samples, refused, patience):
    """Yields verdicts. Where samples are refused together, each half is tried, until too many are refused alone."""
    verdict, message = check(samples) if samples else (None, "")
    yield verdict, message
    if verdict in ("right", "wrong"):
        return
    if len(samples) < 2:
        refused.extend(sample.number for sample in samples)
        return
    for part in (samples[: len(samples) // 2], samples[len(samples) // 2 :]):
        if len(refused) < patience:
            yield from _check_in_parts(check, part, refused, patience)


def _row(variant, findings):
    found = dict(findings)
    verdict = next((verdict for verdict in ("wrong", "right", "refused") if verdict in found), "skipped")
    return Row(variant, verdict, found.get(verdict, ""))


def _with_open_sizes(op):
    """In `float32`, with each size dynamic that PyTorch's export does not fix."""
    samples = [sample for sample in _samples(op, torch.float32, SAMPLES, []) if sample.tensors]
    return _row(OPEN, _check_in_parts(partial(_check, op, torch.float32, has_open_sizes=True), samples, [], 2))


def run(name, variants=(*DTYPES, OPEN)):
    op, verdicts, refused = _ops()[name], [], []
    dtypes = [getattr(torch, variant) for variant in variants if variant != OPEN]
    for dtype in (dtype for dtype in dtypes if dtype in op.supported_dtypes("cpu")):
        if len(verdicts) == PROBES and {*verdicts} <= {"refused", "skipped"}:
            return
        samples = _samples(op, dtype, SAMPLES if verdicts else MORE_SAMPLES, refused)
        check, patience = partial(_check, op, dtype, has_open_sizes=False), ([], 1) if verdicts else (refused, 3)
        yield (row := _row(str(dtype).removeprefix("torch."), _check_in_parts(check, samples, *patience)))
        verdicts.append(row.verdict)
    is_elementwise = isinstance(op, UnaryUfuncInfo | BinaryUfuncInfo)
    if OPEN in variants and not is_elementwise and torch.float32 in op.supported_dtypes("cpu"):
        yield _with_open_sizes(op)

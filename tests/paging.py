"""Generated programs whose static arguments have become weights, which are paged however small they are."""

import contextlib
import random
from unittest import mock

import chains
import numpy as np
import tensor_programs
from chain_checks import any_schedule, assert_same_bits
from stock import STOCK
from support import INPUTS, without_llvm_optimization

from bufplan.base.weights import Weight
from bufplan.dialect import constants
from bufplan.dialect.bindings import children, signature_of, symbol_name
from bufplan.importers.entry import NamedWeight, bind_weights
from bufplan.importers.source import load
from bufplan.planning.bands.search import Schedules
from bufplan.runtime import jit


def with_weights(text, calls, rng):
    """The program and its calls, without most of its static tensors."""
    module = load(text)
    main = next(op for op in children(module.operation) if op.name == "func.func" and symbol_name(op) == "main")
    static = [i for i, type_ in enumerate(signature_of(main)[0]) if getattr(type_, "has_static_shape", False)]
    bound = [i for i in static if np.size(calls[0][i]) and rng.random() < 0.8]
    with module.context, module.operation.location:
        bind_weights(main, {i: NamedWeight("w", Weight.of(np.asarray(calls[0][i]))) for i in bound})
    return str(module), [[x for i, x in enumerate(call) if i not in bound] for call in calls]


def check_paging(seed):
    """Chains in random bands, and programs with control flow. Returns whether anything was paged."""
    rng = random.Random(seed)
    if seed % 3:
        text, calls = with_weights(*chains.generate(seed), rng)
        with without_llvm_optimization():
            plain = jit(text, pipeline=STOCK)
    else:
        program = tensor_programs.generate(seed)
        arguments = program.arguments(*INPUTS[seed % len(INPUTS)])
        text, calls = with_weights(program.text, [arguments], rng)
        plain = mock.Mock(return_value=tuple(program.results(*arguments)))
    bands = mock.patch.object(Schedules, "schedule", any_schedule(rng)) if seed % 3 else contextlib.nullcontext()
    with without_llvm_optimization(), mock.patch.object(constants, "LEAST_ELEMENTS", 2), bands:
        paged = jit(text, strict_fp=True, page_weights=True)
    assert_same_bits([paged, plain], calls)
    assert not paged.last_call.leaked_bytes
    return paged._code.source is not None

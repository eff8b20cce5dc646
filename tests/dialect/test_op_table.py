"""The op table against the ops that upstream defines."""

import re
from importlib import import_module
from inspect import getsource

import pytest
from support import transform

from bufplan.dialect import semantics, traits
from bufplan.dialect.semantics import PURE, UNKNOWN, semantics_of

LEFT_UNKNOWN = {
    "memref": "distinct_objects dma_start dma_wait global realloc",
    "scf": "",
    "cf": "",
    "affine": "",
    "func": "call_indirect func",
    "bufferization": "dealloc dealloc_tensor materialize_in_destination to_buffer to_tensor",
}
"""Each of these may keep a pointer, as far as the table says."""
KNOWN = (*LEFT_UNKNOWN, "arith", "math", "linalg", "tensor", "vector")


def defined_ops(dialect):
    names = re.findall(r'OPERATION_NAME = "([\w.]+)"', getsource(import_module(f"mlir.dialects._{dialect}_ops_gen")))
    assert names
    return set(names)


@pytest.mark.parametrize("dialect", LEFT_UNKNOWN)
def test_each_op_has_been_decided(dialect):
    listed = {name for name in semantics._BUILT_IN if name.startswith(f"{dialect}.")}
    assert defined_ops(dialect) == listed | {f"{dialect}.{name}" for name in LEFT_UNKNOWN[dialect].split()}


def test_each_op_that_has_traits_exists():
    names = {name for name in traits._TRAITS if "." in name and name.startswith(KNOWN)}
    assert names and names <= {op for dialect in KNOWN for op in defined_ops(dialect)}


def test_the_vector_ops_that_take_a_memref_are_listed():
    source = getsource(import_module("mlir.dialects._vector_ops_gen"))
    classes = [text for text in source.split("\nclass ") if re.search(r"def base\(|-> .*MemRefType", text)]
    accessing = {name for text in classes for name in re.findall(r'OPERATION_NAME = "([\w.]+)"', text)}
    assert accessing | {"vector.print"} == {name for name in semantics._BUILT_IN if name.startswith("vector.")}


@pytest.mark.parametrize("dialect", semantics._ON_VALUES)
def test_a_new_op_of_a_pure_dialect_is_unknown_if_it_takes_a_memref(dialect):
    assert semantics_of(f"{dialect}.new", None, takes_memrefs=False) is PURE
    assert semantics_of(f"{dialect}.new", None, takes_memrefs=True) is UNKNOWN


def test_a_linalg_body_that_stores_a_pointer_keeps_it():
    text = """!b = memref<4xf32>
    func.func @f(%table: memref<2x!b>) {
      %a = memref.alloc() : !b
      linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%table : memref<2x!b>) {
      ^bb0(%old: !b):
        linalg.yield %a : !b
      }
      return
    }"""
    assert "may keep a pointer to it" in transform(text, "plan-memory")

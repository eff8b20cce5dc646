"""Programs on memrefs with branches and loops, from a few parts."""

import re

from stock import STOCK
from support import outcomes, transform

ONE = 1024

HELPERS = """
!m = memref<8x16xi64>
!d = memref<?xi64>
func.func private @hash(%m: !m, %seed: i64) -> i64 {
  %flat = memref.collapse_shape %m [[0, 1]] : !m into memref<128xi64>
  %prime = arith.constant 1000003 : i64
  %r = affine.for %i = 0 to 128 iter_args(%h = %seed) -> i64 {
    %e = affine.load %flat[%i] : memref<128xi64>
    %p = arith.muli %h, %prime : i64
    %s = arith.addi %p, %e : i64
    affine.yield %s : i64
  }
  return %r : i64
}
"""

NUMBERS = "".join(f"%c{n} = arith.constant {n} : index\n" for n in (0, 1, 2, 4, 7, 8, 15, 16, 127, 128))


def program(body, helpers=""):
    """`FILL %a %x` and `%y = HASH %a %x` stand for ops."""
    start = f"{NUMBERS}%k = arith.constant 77 : i64\n%l = arith.constant 5 : i64\n%true = arith.constant true"
    text = f"{HELPERS}{helpers}\nfunc.func @main(%c: i1, %n: index) -> i64 {{\n{start}\n{body}\nreturn %r : i64\n}}"
    text = re.sub(r"FILL (\S+) (\S+)", r"linalg.fill ins(\2 : i64) outs(\1 : !m)", text)
    return re.sub(r"HASH (\S+) (\S+)", r"func.call @hash(\1, \2) : (!m, i64) -> i64", text)


def peak(text, pipeline="plan-memory,verify-plan"):
    """Asserts stock MLIR's results, and no leak."""
    results, uses = outcomes(text, pipeline)
    assert results == outcomes(text, STOCK)[0] and not any(use.leaked_bytes for use in uses)
    return max(use.peak_bytes for use in uses)


def on_top_of_each_other(text):
    return re.sub(r"(bufplan.slot.*\boffset = )\d+", r"\g<1>0", transform(text, "plan-memory"))


def turns(write):
    """Two buffers take turns in a loop. `write` gives the first its contents for a trip."""
    helpers = """
    func.func private @always(%m: !m, %x: i64) { linalg.fill ins(%x : i64) outs(%m : !m) return }
    func.func private @maybe(%m: !m, %x: i64, %c: i1) { scf.if %c { linalg.fill ins(%x : i64) outs(%m : !m) } return }"""
    return program(
        f"""%a = memref.alloc() : !m
        %b = memref.alloc() : !m
        %flat = memref.collapse_shape %a [[0, 1]] : !m into memref<128xi64>
        FILL %a %k
        %r = scf.for %trip = %c0 to %n step %c1 iter_args(%x = %l) -> i64 {{
          {write}
          %y = HASH %a %x
          FILL %b %y
          %z = HASH %b %y
          scf.yield %z : i64
        }}""",
        helpers,
    )


def made(name, seed):
    return f"{name} = memref.alloc() : !m\nFILL {name} {seed}\n"


def guarded(first, second):
    """Each of two buffers is written under a condition, and read under it later."""
    return f"""%a = memref.alloc() : !m
        %b = memref.alloc() : !m
        scf.if {first} {{ FILL %a %k }}
        scf.if {second} {{ FILL %b %l }}
        %y = scf.if {first} -> i64 {{ %y = HASH %a %k scf.yield %y : i64 }} else {{ scf.yield %k : i64 }}
        %z = scf.if {second} -> i64 {{ %z = HASH %b %y scf.yield %z : i64 }} else {{ scf.yield %y : i64 }}
        %r = arith.addi %y, %z : i64"""


FEW = "%few = arith.cmpi slt, %n, %c2 : index\n"

CHOICE = "%a = memref.alloc() : !m\n%b = memref.alloc() : !m\n"

ALTERNATIVES = {
    "a select of new buffers": f"{CHOICE}%s = arith.select %c, %a, %b : !m\nFILL %s %k\n%r = HASH %s %k",
    "a select in a loop": f"""{CHOICE}%r = scf.for %i = %c0 to %n step %c1 iter_args(%x = %l) -> i64 {{
        %s = arith.select %c, %a, %b : !m\nFILL %s %x\n%y = HASH %s %x\nscf.yield %y : i64 }}""",
    "a switch": f"""%s = scf.index_switch %n -> !m case 0 {{ {made("%a", "%k")} scf.yield %a : !m }}
        case 1 {{ {made("%a", "%l")} scf.yield %a : !m }} default {{ {made("%a", "%k")} scf.yield %a : !m }}
        %r = HASH %s %k""",
    "blocks": f"""cf.cond_br %c, ^left, ^right\n^left: {made("%a", "%k")} cf.br ^join(%a : !m)
        ^right: {made("%b", "%l")} cf.br ^join(%b : !m)\n^join(%s: !m):\n%r = HASH %s %k""",
    "a negated condition": "%not = arith.xori %c, %true : i1\n" + guarded("%c", "%not"),
    "a loop under a condition": f"""{CHOICE}scf.if %c {{ FILL %a %k }} else {{ FILL %b %l }}
        %y = scf.for %i = %c0 to %n step %c1 iter_args(%x = %l) -> i64 {{
          %y = scf.if %c -> i64 {{ %y = HASH %a %x scf.yield %y : i64 }} else {{ scf.yield %x : i64 }}
          scf.yield %y : i64 }}
        %r = scf.if %c -> i64 {{ scf.yield %y : i64 }} else {{ %z = HASH %b %y scf.yield %z : i64 }}""",
    "opposite comparisons": f"{FEW}%many = arith.cmpi sge, %n, %c2 : index\n" + guarded("%few", "%many"),
}

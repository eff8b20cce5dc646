"""`Einsum`, as a row of those with two operands and plain letters. With more operands, the converter is wrong."""

import string
from collections import Counter

from ..rewriting import Refusal, Site, Value

_ELLIPSIS = "..."


def _spelled_out(site: Site, operands: list[Value]) -> tuple[list[str], str]:
    """The letters of each operand, and of the result. An ellipsis becomes letters that the equation does not use."""
    equation = site.attribute("equation").replace(" ", "")
    left, arrow, result = equation.partition("->")
    terms, unused = left.split(","), "".join(letter for letter in string.ascii_letters if letter not in equation)
    if not arrow:
        counts = Counter(filter(str.isalpha, left))
        result = _ELLIPSIS + "".join(sorted(letter for letter, count in counts.items() if count == 1))
    hidden = [site.rank(x) - len(term.replace(_ELLIPSIS, "")) for x, term in zip(operands, terms)]
    batch = unused[: max(hidden)]
    terms = [term.replace(_ELLIPSIS, batch[len(batch) - count :]) for term, count in zip(terms, hidden)]
    if [*map(len, terms)] != [*map(site.rank, operands)] or left.count(",") + 1 != len(operands):
        raise Refusal("its equation does not fit its operands")
    return terms, result.replace(_ELLIPSIS, batch)


def einsum(site: Site) -> Value:
    operands = site.inputs(len(site.node.input))
    terms, result = _spelled_out(site, operands)
    so_far, letters = operands[0], terms[0]
    if len(operands) == 1:
        return site.again(so_far, equation=f"{letters}->{result}")[0]
    for position in range(1, len(operands) - 1):
        needed = result + "".join(terms[position + 1 :])
        kept = "".join(letter for letter in dict.fromkeys(letters + terms[position]) if letter in needed)
        (so_far,) = site.again(so_far, operands[position], equation=f"{letters},{terms[position]}->{kept}")
        letters = kept
    return site.again(so_far, operands[-1], equation=f"{letters},{terms[-1]}->{result}")[0]

"""The data of a program, on its way from the compiler to a file."""

from dataclasses import dataclass, field

from ...base.weights import Image


@dataclass
class Images:
    """The data of a program, apart from its code."""

    stem: str
    """Of the symbols of the first two."""
    constants: Image = field(default_factory=Image)
    variables: Image = field(default_factory=Image)
    """The first values of the globals that it writes."""
    paged: Image = field(default_factory=Image)
    """What it reads by offset."""
    places: dict[str, tuple[str, int]] = field(default_factory=dict)
    """For each global in the first two, their symbol and its offset. A second lowering of the program keeps them."""

    @property
    def by_symbol(self) -> dict[str, Image]:
        """Those that the code refers to."""
        named = {f"{self.stem}.variables": self.variables, f"{self.stem}.constants": self.constants}
        return {symbol: image for symbol, image in named.items() if image.placed}

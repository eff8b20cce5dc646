"""Functions in LLVM IR, which the code gets if it calls them."""

from importlib import resources


def library_text(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text()

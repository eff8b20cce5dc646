"""The optional packages that each format needs."""

from importlib.util import find_spec

from ..base.errors import BufplanError


def require(extra: str, what: str, place: str | None, *modules: str) -> None:
    if not all(map(find_spec, modules)):
        command = f"pip install '.[{extra}]'"  # No index has this project, so its name would find a stranger's.
        raise BufplanError(f"reading {what} needs an extra: in your clone of bufplan, run {command}", place)

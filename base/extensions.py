"""What a user has added to the compiler of this process: ops, passes and colorers. A cache must know of each."""

_ADDED: dict[str, str | None] = {}


def note_extension(name: str, meaning: str | None = None) -> None:
    """`meaning` says all that it does. Nothing says that of code."""
    _ADDED[name] = meaning


def extensions() -> dict[str, str | None]:
    return dict(_ADDED)

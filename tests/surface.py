"""Prints what the installed bufplan promises to programs, as JSON. Each release's output is kept in `releases/`.

Its arguments are the pages of that release's manual.
"""

import dataclasses
import inspect
import json
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

PACKAGES = ["analysis", "dialect", "passes", "pipelines", "planning", "runtime"]
TOOLS = ["opt", "run", "compile", "solve", "report"]


def parameters(function):
    """In order. One that is passed by keyword only starts with a colon."""
    marks = {inspect.Parameter.KEYWORD_ONLY: ":", inspect.Parameter.VAR_POSITIONAL: "*"}
    found = []
    for p in inspect.signature(function).parameters.values():
        default = "" if p.default is p.empty else "=..." if callable(p.default) else f"={p.default!r}"
        found.append(":**" if p.kind == p.VAR_KEYWORD else f"{marks.get(p.kind, '')}{p.name}{default}")
    return found


def names():
    """The parameters of each public function, class and method; None for any other member."""
    found = {}
    for package in PACKAGES:
        module = import_module(f"bufplan.{package}")
        for name in module.__all__:
            thing, path = getattr(module, name), f"{package}.{name}"
            constructor = vars(thing).get("__init__")
            found[path] = parameters(thing) if inspect.isfunction(thing) or inspect.isfunction(constructor) else None
            fields = [field.name for field in dataclasses.fields(thing)] if dataclasses.is_dataclass(thing) else []
            for member in [*dir(thing), *fields] if inspect.isclass(thing) else []:
                value = getattr(thing, member, None)
                if not member.startswith("_"):
                    is_method = inspect.isfunction(value) or inspect.ismethod(value)
                    found[f"{path}.{member}"] = parameters(value) if is_method else None
    return found


def commands():
    """The flags of each command, and the options of each pass with their choices and defaults."""
    found = {}
    for tool in TOOLS:
        code = f"from bufplan.tools.{tool} import main; main()"
        text = subprocess.run([sys.executable, "-c", code, "--help"], capture_output=True, text=True, check=True).stdout
        own, _, passes = text.partition("bufplan passes and pipelines")
        flags = (re.findall(r"(?<!\S)-[\w-]+", line) for line in re.findall(r"^  (-.*?)(?:  |$)", own, re.MULTILINE))
        found[f"bufplan-{tool}"] = [flag for line in flags for flag in line]
        for name, options in re.findall(r"^  --(\S+).*\n((?: {6}.*\n)*)", passes, re.MULTILINE):
            found[name] = []
            for option, choices, default in re.findall(r"(\S+).*?(?: \[(\S+)\])?(?: \(default: (.*)\))?\n", options):
                found[name] += [f"{option}={default}", *(f"{option}:{c}" for c in choices.split("|") if c)]
    return found


def shown(offered, manual):
    """The members that the manual has, and the parameters of what it calls."""
    kept = {}
    for path, signature in offered.items():
        *owners, name = path.split(".")
        if len(owners) == 1 or re.search(rf"\.{name}\b(?!\.py)|`{name}[`(]", manual):
            kept[path] = signature if re.search(rf"\b{name}\(", manual) else None
    return kept


if __name__ == "__main__":
    promised = shown(names(), "".join(Path(page).read_text() for page in sys.argv[1:])) | commands()
    entries = (f" {json.dumps(key)}: {json.dumps(value)}" for key, value in promised.items())
    print("{", ",\n".join(entries), "}", sep="\n")

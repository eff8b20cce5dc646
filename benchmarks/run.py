"""Runs the benchmarks, and keeps the tables of each section in build/bench. A section needs the first two."""

import argparse
import platform
import subprocess
import sys
import time
from pathlib import Path

import models

GROUPS = ("core", "others", "large")
SECTIONS = {
    "export": ["export.py"],
    "peers": [f"peers.py --models {group}" for group in GROUPS],
    "tiny": ["tiny.py"],
    "memory": [f"memory.py --models {group}" for group in GROUPS],
    "decoding": ["decoding.py"],
    "training": ["training.py"],
    "lengths": ["lengths.py"],
    "reuse": ["reuse.py"],
    "loops": ["loops.py --nests", "loops.py"],
    "speed": ["speed.py"],
    "calls": [f"calls.py {table}" for table in ("floats", "threads", "quantized", "dequantized")],
    "process": [f"process.py {table}" for table in ("first", "later", "compile", "paging", "large")],
    "published": ["published.py", "onnx_files.py"],
    "scale": ["scale.py", "weights.py"],
    "packing": ["packing.py"],
    "page": ["page.py"],
}


def run_section(name):
    """Gives the rows that did not run, and the commands that failed."""
    missing, failed, start = [], [], time.monotonic()
    with (models.OUT / f"{name}.md").open("w", buffering=1) as kept:
        for command in SECTIONS[name]:
            script, *arguments = command.split()
            for file in (sys.stdout, kept):
                print(f"\n`{command}`", file=file, flush=True)
            call = [sys.executable, Path(__file__).with_name(script), *arguments]
            with subprocess.Popen(call, stdout=subprocess.PIPE, text=True) as process:
                for line in process.stdout:
                    for file in (sys.stdout, kept):
                        print(line, end="", file=file, flush=True)
                    missing += [f"{command}: {line.strip()}"] * (models.NOT_RUN in line)
            failed += [command] * bool(process.returncode)
    print(f"\n({name} took {(time.monotonic() - start) / 60:.1f} minutes)", flush=True)
    return missing, failed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"by default all: {', '.join(SECTIONS)}")
    sections = parser.parse_args().sections or SECTIONS
    if unknown := [name for name in sections if name not in SECTIONS]:
        parser.error(f"there is no section {unknown[0]}")
    models.OUT.mkdir(parents=True, exist_ok=True)
    print(f"Python {platform.python_version()} on {platform.system()} {platform.machine()}")
    missing, failed = (sum(lists, []) for lists in zip(*map(run_section, sections)))
    print("\nWhat could not run here:" if missing else "\nNo row was left out.", *missing, sep="\n  ")
    if failed:
        sys.exit(f"failed: {'; '.join(failed)}")


if __name__ == "__main__":
    main()

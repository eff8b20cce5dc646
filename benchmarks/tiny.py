"""int8 models on emulated Cortex-M cores, with `--io-in-arena`: RAM and instructions beside the peers'."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import models

HARNESS = models.SHARED / "tiny" / "harness" / "run.py"


def measure(folder, core):
    """The harness fails unless the output is tflite-micro's, bit for bit."""
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, HARNESS, folder / "model.tflite", folder, out, core, "--io-in-arena"]
        done = subprocess.run(command, capture_output=True, text=True, env=environment)
    return {"ok": False, "message": done.stderr[-500:]} | json.loads(done.stdout or "{}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--models", type=Path, default=models.SHARED / "tiny")
    parser.add_argument("--cores", default="m0,m4,m7,m55")
    options = parser.parse_args()
    peers, has_failed = models.peers(options.models), False
    folders = [options.models / name for name in options.names or peers]
    models.header(
        "Core", "Model", "RAM", "Over best peer", "Instructions", "Over CMSIS-NN", "Code", "Stack", "Compile, s"
    )
    for core in options.cores.split(","):
        ratios = defaultdict(list)
        for folder in folders:
            if not (run := measure(folder, core))["ok"]:
                has_failed = not models.row(core, folder.name, f"failed: {run}")
                continue
            cells, ram = [], run["ram"] + run["data"] + run["bss"]
            for peer, own in (("best_peer", ram), (f"cmsis_nn_{core}", run["instructions"])):
                theirs = peers[folder.name].get(peer)
                ratios[peer] += [own / theirs] if theirs else []
                cells += f"{own:,}", f"{own / theirs:.2f}" if theirs else ""
            models.row(core, folder.name, *cells, f"{run['text']:,}", run["stack"], run["compile_s"])
        memory, time = (f"{models.geomean(column):.2f}" if column else "" for column in [*ratios.values(), [], []][:2])
        models.row(core, "**geometric mean**", "", memory, "", time, "", "", "")
    return has_failed


if __name__ == "__main__":
    sys.exit(main())

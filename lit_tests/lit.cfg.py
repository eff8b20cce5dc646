# ruff: noqa: F821 (lit provides `config` and `lit_config`)
import os
import sys
import sysconfig
from pathlib import Path

import lit.formats

here = Path(__file__).parent
config.name = "bufplan"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.excludes = ["Inputs"]
config.test_source_root = str(here)
config.test_exec_root = str(here.parent / "build" / "lit")
packages = Path(sysconfig.get_path("purelib"))
tools = [Path(sys.executable).parent, packages / "llvm" / "bin", packages / "mlir" / "bin"]
check_results = f"{sys.executable} {here / 'check_results.py'}"
if stand_ins := lit_config.params.get("commands"):  # Those of tests/warm.py.
    tools, check_results = [stand_ins, *tools], f"{stand_ins}/check_results"
config.environment["PATH"] = os.pathsep.join([*map(str, tools), os.environ["PATH"]])
config.environment["PYTHONPATH"] = str(here.parent / "tests")
config.environment["OPENBLAS_NUM_THREADS"] = "1"  # Its idle threads spin while each short process starts.
config.environment["BUFPLAN_CACHE_SIZE"] = "0"
config.substitutions.append(("%python", sys.executable))
config.substitutions.append(("%check_results", f"{check_results} %s"))

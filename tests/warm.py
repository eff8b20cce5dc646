"""Commands that start at once. Most of the half second that a short one takes is imports, and the tests run thousands.

A server makes the imports, and forks for each command. A stand-in of the command's name hands it its arguments, folder,
environment and standard streams. Tests of the process itself, and those of the manual, run the real commands.
"""

import atexit
import gc
import marshal
import os
import runpy
import signal
import socket
import subprocess
import sys
import tempfile
from functools import cache
from importlib import import_module
from pathlib import Path

TOOLS = ("opt", "run", "compile", "solve", "report")
_SCRIPTS = {f"bufplan-{name}": Path(sys.executable).with_name(f"bufplan-{name}") for name in TOOLS}
_SCRIPTS["check_results"] = Path(__file__).parents[1] / "lit_tests" / "check_results.py"
_STAND_IN = """#!{python} -IS
import _socket, marshal, os, sys
server = _socket.socket(_socket.AF_UNIX)
server.connect({address!r})
streams = b"".join(number.to_bytes(4, sys.byteorder) for number in range(3))
server.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, streams)])
server.sendall(marshal.dumps(([{script!r}, *sys.argv[1:]], os.getcwd(), dict(os.environ))))
server.shutdown(_socket.SHUT_WR)
status = int(server.recv(8))
os._exit(status) if status >= 0 else os.kill(os.getpid(), -status)
"""


@cache
def commands():
    """The folder of the stand-ins."""
    folder = tempfile.TemporaryDirectory()
    address = f"{folder.name}/socket"
    for name, script in _SCRIPTS.items():
        Path(folder.name, name).write_text(_STAND_IN.format(python=sys.executable, address=address, script=str(script)))
        Path(folder.name, name).chmod(0o700)
    with socket.create_server(address, family=socket.AF_UNIX) as listener:
        command = [sys.executable, __file__, str(listener.fileno())]
        server = subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=[listener.fileno()])
    atexit.register(lambda: (server.kill(), server.wait(), folder.cleanup()))
    return Path(folder.name)


def _next_caller(listener):
    """Returns in a new process for each. Its parent waits, and tells the caller how it has ended."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        caller, _ = listener.accept()
        if not os.fork():
            break
        caller.close()
    listener.close()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if child := os.fork():
        caller.sendall(b"%d" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        os._exit(0)
    return caller


def _run_for(caller):
    for number, given in enumerate(socket.recv_fds(caller, 1, 3)[1]):
        os.dup2(given, number)
        os.close(given)
    with caller, caller.makefile("rb") as request:
        sys.argv, folder, environment = marshal.loads(request.read())
    sys.stdin, sys.stdout = open(0, closefd=False), open(1, "w", closefd=False)  # noqa: SIM115
    sys.stderr = open(2, "w", buffering=1, errors="backslashreplace", closefd=False)  # noqa: SIM115
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    for module in (*(f"tools.{name}" for name in TOOLS), "runtime.jit.generator"):
        import_module(f"bufplan.{module}")
    import_module("bufplan.runtime.jit.compiler").warm_up()
    gc.freeze()
    _run_for(_next_caller(socket.socket(fileno=int(sys.argv[1]))))

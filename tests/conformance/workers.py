"""Processes that run op after op, and are replaced when one dies or hangs."""

import logging
import multiprocessing
import os
import queue
import warnings
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

from bufplan.base.errors import collecting

from .verdicts import Row, first_line

SECONDS = 150  # For one row.


def rows_of(suite, name):
    """An exception that a suite lets through is no `BufplanError`, and so a fault."""
    with warnings.catch_warnings(), collecting():
        warnings.simplefilter("ignore")
        try:
            yield from import_module(f"{__package__}.{suite}").run(name)
        except Exception as error:
            yield Row("", "traceback", f"{type(error).__name__}: {first_line(error)}")


def _serve(pipe):
    os.environ.update(OMP_NUM_THREADS="1", BUFPLAN_CACHE_SIZE="0")
    logging.disable(logging.CRITICAL)
    while job := pipe.recv():
        for row in rows_of(*job):
            pipe.send(row)
        pipe.send(None)


class Worker:
    def __init__(self):
        context = multiprocessing.get_context("spawn")
        self._pipe, other_end = context.Pipe()
        self._process = context.Process(target=_serve, args=(other_end,), daemon=True)
        self._process.start()
        other_end.close()

    def run(self, suite, name):
        rows = []
        try:
            self._pipe.send((suite, name))
            while self._pipe.poll(SECONDS):
                if (row := self._pipe.recv()) is None:
                    return rows
                rows.append(row)
            verdict = "timeout"
        except (EOFError, OSError):
            verdict = "crash"
            self._process.join(5)
        self.stop()
        variant = f"after {rows[-1].variant}" if rows else ""
        return [*rows, Row(variant, verdict, f"exit status {self._process.exitcode}")]

    @property
    def is_alive(self):
        return self._process.is_alive()

    def stop(self):
        self._process.kill()
        self._process.join()


def run_all(suite, names, count):
    """Yields each name with its rows, in order."""
    idle = queue.SimpleQueue()
    for _ in range(count):
        idle.put(Worker())

    def run(name):
        worker = idle.get()
        rows = worker.run(suite, name)
        idle.put(worker if worker.is_alive else Worker())
        return name, rows

    with ThreadPoolExecutor(count) as pool:
        yield from pool.map(run, names)
    for _ in range(count):
        idle.get().stop()

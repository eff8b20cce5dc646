"""The time that a node takes, whole and in tiles, in cycles."""

import math

import numpy as np

from .graph import Node, Task
from .machine import Machine
from .windows import Cut


def _arithmetic(machine: Machine, task: Task) -> float:
    return math.prod(task.sizes) * task.work / (machine.issue * machine.lanes(task.output.tensor.width))


def whole_cycles(machine: Machine, node: Node) -> float:
    operands = ((task, operand) for task in node.tasks for operand in (*task.inputs, task.output))
    traffic = sum(machine.traffic(o.tensor.width * math.prod(o.view(task.sizes).sizes)) for task, o in operands)
    return traffic + sum(_arithmetic(machine, task) + machine.call for task in node.tasks)


def extra_cycles(machine: Machine, cut: Cut, rows: np.ndarray) -> np.ndarray:
    """What it adds to run a node in tiles of each of these many rows."""
    trips = np.ceil(cut.rows / rows)
    extra = (trips - 1) * (machine.traffic(cut.repeated_bytes) + machine.call * len(cut.shares))
    for task, loop, _ in cut.shares:
        # The lanes run along the output's last dimension; along a reduction, where that is one that reads in order.
        steps = [operand.step(loop) for operand in task.inputs]
        fills_lanes = task.output.step(loop) == 1 or (cut.axis is None and all(step <= 1 for step in steps))
        lanes = machine.lanes(task.output.tensor.width) * (machine.issue if task.reductions else 1)
        if fills_lanes:
            idle = trips * np.ceil(rows / lanes) / math.ceil(cut.rows / lanes) - 1
            extra += _arithmetic(machine, task) * np.maximum(idle, 0)
    return extra

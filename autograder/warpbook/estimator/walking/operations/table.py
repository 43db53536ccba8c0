"""The table from an instruction's name to what computes it."""

from collections.abc import Callable

from warpbook.estimator.walking.registers import Registers, Value
from warpbook.estimator.walking.sass import Instruction

Operation = Callable[[Instruction, Registers], list[Value]]  # it returns a value for each of the targets
OPERATIONS: dict[str, Operation] = {}


def computes(*names: str) -> Callable[[Operation], Operation]:
    def register(operation: Operation) -> Operation:
        OPERATIONS.update(dict.fromkeys(names, operation))
        return operation

    return register

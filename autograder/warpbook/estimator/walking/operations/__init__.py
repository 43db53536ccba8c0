"""What each instruction computes, for those that an address or a branch may depend on.

NVIDIA lists the instructions and not their meaning, so the tests compare what is counted with the emulator's counts.
"""

from warpbook.estimator.walking.operations import integers, reals, warps
from warpbook.estimator.walking.operations.integers import narrowed
from warpbook.estimator.walking.operations.table import OPERATIONS, Operation

__all__ = ["OPERATIONS", "Operation", "integers", "narrowed", "reals", "warps"]

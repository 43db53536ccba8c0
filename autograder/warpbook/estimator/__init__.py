"""Estimates how long a recorded call would take on a card, and why, with no GPU.

A launch goes through `walking` (what a sample of its blocks does), `caches` and `latency`, to
`kernels` (the time of each unit). `library` times the other steps, and `estimating` adds them up.
"""

from warpbook.estimator.estimating import Call, estimate_call, estimate_plan
from warpbook.estimator.library import HostCopy
from warpbook.estimator.result import Cause, Estimate, Part
from warpbook.estimator.walking.sass import unavailable

__all__ = ["Call", "Cause", "Estimate", "HostCopy", "Part", "estimate_call", "estimate_plan", "unavailable"]

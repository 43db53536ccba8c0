"""The settings of benchmarks/alexnet.py on conv1 to conv5, and those that its --sweep tries.

A setting is (tile_m, tile_n, tile_k, work_m, work_n, vector), or in TF32 (tile_m, tile_n, warp_m, warp_n), and then the
splits where the algorithm has them. All won a sweep on an H200. The partial sums take the atomic weight gradient's.
"""

import math

Setting = tuple[int, ...]

_SPLIT: list[Setting] = [
    (96, 128, 16, 12, 8, 4, 88),
    (128, 128, 8, 16, 8, 4, 13),
    (96, 128, 16, 12, 8, 4, 11),
    (192, 96, 8, 12, 12, 4, 7),
    (128, 96, 16, 8, 12, 4, 7),
]

BEST: dict[str, list[Setting]] = {
    "forward": [
        (96, 128, 16, 12, 8, 4),
        (128, 256, 8, 16, 8, 4),
        (128, 256, 8, 16, 8, 4),
        (64, 256, 8, 16, 8, 4),
        (128, 96, 16, 8, 12, 4),
    ],
    "forward_tf32": [
        (96, 128, 48, 64),
        (128, 96, 64, 48),
        (128, 128, 128, 32),
        (192, 192, 48, 96),
        (128, 192, 64, 48),
    ],
    "forward_opencl": [
        (96, 128, 8, 12, 8, 4),
        (128, 128, 16, 8, 8, 4),
        (128, 128, 8, 16, 8, 4),
        (64, 256, 8, 16, 8, 4),
        (128, 96, 16, 8, 12, 4),
    ],
    "backward_data_gather": [
        (4, 256, 8, 4, 2, 2),
        (48, 256, 8, 12, 8, 4),
        (64, 128, 8, 8, 8, 4),
        (64, 256, 8, 16, 8, 4),
        (64, 256, 8, 16, 8, 4),
    ],
    "backward_data_scatter": [
        (128, 64, 16, 8, 4, 4),
        (64, 64, 8, 8, 4, 4),
        (128, 128, 8, 8, 8, 4),
        (64, 64, 8, 8, 4, 4),
        (64, 64, 8, 8, 4, 4),
    ],
    "backward_weights_direct": [
        (32, 64, 32, 4, 4, 4),
        (64, 64, 32, 4, 4, 4),
        (64, 64, 32, 4, 4, 4),
        (32, 32, 32, 4, 4, 4),
        (64, 64, 32, 4, 4, 4),
    ],
    "backward_weights_atomic": _SPLIT,
    "backward_weights_partial": _SPLIT,
}

_WARP_TILINGS: list[Setting] = [
    (96, 64, 48, 32),
    (96, 128, 48, 64),
    (96, 128, 48, 32),
    (96, 128, 96, 32),
    (96, 192, 48, 48),
    (128, 64, 64, 32),
    (128, 96, 64, 48),
    (128, 128, 64, 64),
    (128, 128, 64, 32),
    (128, 128, 128, 32),
    (128, 192, 64, 48),
    (192, 96, 48, 48),
    (192, 192, 48, 96),
    (192, 192, 96, 48),
]
_WEIGHT_TILINGS: list[Setting] = [
    (96, 128, 8, 12, 8, 4),
    (96, 128, 16, 12, 8, 4),
    (96, 192, 8, 12, 12, 4),
    (128, 96, 16, 8, 12, 4),
    (128, 128, 8, 16, 8, 4),
    (128, 256, 8, 16, 8, 4),
    (192, 96, 8, 12, 12, 4),
]


def tf32_candidates(filters: int) -> list[Setting]:
    """The warp tilings whose rows divide a group's filters."""
    return [tiling for tiling in _WARP_TILINGS if filters % tiling[0] == 0]


def weight_candidates(filters: int, taps: int, groups: int, multiprocessors: int) -> list[Setting]:
    """The tilings whose rows divide a group's filters, each split to give a multiprocessor up to 2 blocks, and 6."""
    return [
        (*tiling, max(1, blocks * multiprocessors // (groups * filters // tiling[0] * math.ceil(taps / tiling[1]))))
        for tiling in _WEIGHT_TILINGS
        if filters % tiling[0] == 0
        for blocks in (2, 6)
    ]

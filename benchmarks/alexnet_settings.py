"""The tilings that won a sweep on an H200, on conv1 to conv5. The atomic weight gradient takes the partial sums'.

A setting is (tile_m, tile_n, tile_k, work_m, work_n, vector), and then the splits where the algorithm has them.
"""

Setting = tuple[int, ...]

_SPLIT: list[Setting] = [
    (96, 128, 8, 12, 8, 4, 256),
    (128, 128, 8, 16, 8, 4, 39),
    (96, 128, 8, 12, 8, 4, 11),
    (96, 128, 8, 12, 8, 4, 14),
    (128, 128, 8, 16, 8, 4, 28),
]

BEST: dict[str, list[Setting]] = {
    "forward": [
        (96, 128, 16, 12, 8, 4),
        (128, 256, 8, 16, 8, 4),
        (128, 256, 8, 16, 8, 4),
        (64, 256, 8, 16, 8, 4),
        (128, 96, 16, 8, 12, 4),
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

"""Tilings for AlexNet's layers: those that `alexnet.py --tune` tries, and the best of them on an H200.

A setting is (tile_m, tile_n, tile_k, work_m, work_n, vector), and then the splits where the algorithm has them.
"""

Setting = tuple[int, ...]

FORWARD = [(128, 128, 8, 8, 8, 4), (96, 128, 8, 12, 8, 4), (64, 128, 8, 8, 8, 4)]
SPLIT = [(*t, 32) for t in FORWARD]

BEST: dict[str, list[Setting]] = {
    "forward": [
        (96, 128, 16, 12, 8, 4),
        (128, 256, 8, 16, 8, 4),
        (128, 256, 8, 16, 8, 4),
        (64, 256, 8, 16, 8, 4),
        (128, 96, 16, 8, 12, 4),
    ],
    "forward_opencl": [
        (96, 128, 16, 12, 8, 4),
        (128, 256, 8, 16, 8, 4),
        (128, 256, 8, 16, 8, 4),
        (64, 256, 8, 16, 8, 4),
        (128, 96, 16, 8, 12, 4),
    ],
    "backward_data_gather": [(4, 256, 8, 4, 4, 4), (48, 128, 8, 12, 4, 4), *[FORWARD[2]] * 3],
    "backward_data_scatter": [FORWARD[0]] * 5,
    "backward_weights_direct": [(32, 32, 32, 2, 2, 2)] * 5,
    "backward_weights_atomic": [SPLIT[0]] * 5,
    "backward_weights_partial": [SPLIT[0]] * 5,
}

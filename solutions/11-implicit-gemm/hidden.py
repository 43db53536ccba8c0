"""The hidden cases of lab 11, and the answers to its questions."""

import math

from exercises import OTHER, launch, layer, matrices

from warpbook.judge import Case, Hidden

# Heights and widths never meet, and nor do channels and filters, so a size in another's place is never right by luck.
HEIGHTS, WIDTHS = range(13, 17), range(19, 24)


def other(group: str = "all cases", filters: range = range(9, 12), **more: int | range) -> Case:
    """A stride of 2 and a dilation of 3, unlike any visible case. Windows reach into the padding on all four sides."""
    sizes = layer(3, range(4, 6), filters, HEIGHTS, WIDTHS, 3, stride=2, padding=4, dilation=3, groups=2)
    return Case(OTHER, sizes | more, group, values="wide")


def useful_share(m: int, n: int, groups: int, tile_m: int, tile_n: int, multiprocessors: int) -> float:
    blocks = math.ceil(m / tile_m) * math.ceil(n / tile_n) * groups
    return m * n * groups / (math.ceil(blocks / multiprocessors) * multiprocessors * tile_m * tile_n)


HIDDEN = {
    "shapes": Hidden(answer={"M": 128, "N": 46_656, "K": 1_200, "copies of a pixel": 25}),
    "forward": Hidden(
        cases=[
            Case(
                "a larger stride and wider padding",
                layer(13, range(2, 4), range(9, 12), HEIGHTS, WIDTHS, 5, stride=3, padding=4),
                "stride and padding",
                values="wide",
            ),
            other("dilation and groups"),
        ]
    ),
    "matmul_tiled": Hidden(
        cases=[
            Case(
                "another tiling, with a vector of 1",
                matrices(range(25, 36), range(41, 60), range(33, 48), 12, 20, 16, 3, 5, 1),
                values="wide",
            )
        ]
    ),
    "matmul_pipelined": Hidden(
        cases=[Case("a single short step", matrices(range(17, 32), range(33, 48), range(3, 8), 16, 16, 8, 4, 4, 4))]
    ),
    "occupancy": Hidden(
        answer={"warps with 4 x 4": 32, "warps with 8 x 8": 16, "sums with 4 x 4": 16_384, "sums with 8 x 8": 32_768}
    ),
    "useful_share": Hidden(
        oracle=useful_share,
        cases=[
            Case("another layer and card", launch(range(130, 190), range(9_000, 50_000), 3, 64, 96, range(40, 150))),
            Case("fewer blocks than multiprocessors", launch(range(70, 120), range(300, 380), 2, 32, 128, 108)),
        ],
    ),
    "forward_tuned": Hidden(cases=[other()]),
    "gradients": Hidden(answer={"dx": (20, 230, 300), "dw": (410, 540)}),
    "backward_data_gather": Hidden(cases=[other()]),
    "backward_data_scatter": Hidden(cases=[other()]),
    "backward_weights_direct": Hidden(cases=[other()]),
    "backward_weights_atomic": Hidden(cases=[other(splits=range(5, 14, 2))]),
    "backward_weights_partial": Hidden(cases=[other(splits=range(5, 14, 2))]),
    "deterministic": Hidden(
        answer={"gather": True, "scatter": False, "direct": True, "atomic": False, "partial": True}
    ),
    "forward_opencl": Hidden(cases=[other(filters=range(33, 48))]),
    "forward_opencl-gpu": Hidden(cases=[other(filters=range(65, 96), batch=13)]),
}

"""The hidden cases of lab 08, and the answers to its questions."""

from exercises import ANY, NETWORK, SQUARE, layer_1, layer_2, sizes

from warpbook.judge import Case, Hidden

FEW = range(2, 5)
LONG = range(1025, 1400, 2)  # more than one block can hold
MANY = range(67, 128, 2)  # more than a block's z can hold

SMALL_CASES = [
    Case("other square images", sizes(FEW, FEW, 21, 21, FEW, range(2, 5)), SQUARE),
    Case(
        "odd sides, with values of every sign and size",
        sizes(2, 3, range(19, 28, 2), range(37, 46, 2), 2, 3),
        ANY,
        values="wide",
    ),
    Case("many channels of large values", sizes(2, MANY, 7, 5, 3, 3), ANY, values="large"),
    Case("many filters", sizes(2, 2, 4, 6, MANY, 2), ANY),
    Case("the largest filter", sizes(2, 1, range(29, 36), range(12, 17), 2, 11), ANY),
    Case("one long row", sizes(1, 2, 3, LONG, 1, 3), ANY),
    Case("one long column", sizes(1, 1, LONG, 2, 2, 2), ANY),
    Case("a large batch", sizes(LONG, 1, 2, 4, 1, 2), ANY),
]

HIDDEN = {
    "by-hand": Hidden(answer={"y[2, 1]": 4, "shape of y": (8, 5, 26, 16)}),
    "work": Hidden(
        answer={
            "multiply-adds of layer 1": 1_254_400,
            "multiply-adds of layer 2": 3_625_216,
            "most weights": "linear",
            "most time": "conv2d",
        }
    ),
    "conv2d_cpu": Hidden(cases=SMALL_CASES),
    "conv2d": Hidden(
        cases=[
            *SMALL_CASES,
            Case("layer 1 on one image", layer_1(1), NETWORK, values="wide"),
            Case("layer 2 on two images", layer_2(2), NETWORK),
        ]
    ),
    "full-size": Hidden(
        answer={
            "largest batch": 4_095,
            "elements of y": 256_000_000,
            "an int can index y": "yes",
            "an int can index the windows": "no",
        }
    ),
    "loads": Hidden(
        answer={
            "loads by one thread": 392,
            "loads of one weight": 1_156,
            "loads of a middle pixel": 784,
            "loads of a corner pixel": 16,
        }
    ),
}

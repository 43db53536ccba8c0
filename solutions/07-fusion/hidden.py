"""The hidden cases of lab 07, and the answers to its questions."""

from exercises import (
    ANY,
    MANY_ROUNDS,
    NEGATIVE_SCORES,
    ONE_ROUND,
    SQUARES,
    TIED_SCORES,
    WHOLE,
    layer,
    network,
    quarters,
)

from warpbook.judge import Case, Hidden

# No two of these overlap, so a size that stands in another's place is never right by luck.
FEW = range(3, 8, 2)
SOME = range(17, 32, 2)
ODD = range(35, 62, 2)
LARGER_ODD = range(67, 100, 2)
LONG = range(257, 400, 2)

# The libraries want rows that are a multiple of 8 long.
LIBRARY_CASES = [
    Case("a larger square", layer(192, 192, 192), SQUARES),
    Case("a large odd batch", layer(range(1025, 1500, 2), range(72, 128, 16), range(136, 256, 16)), ANY),
    Case("values of every size", layer(ODD, range(264, 400, 16), range(8, 32, 8)), ANY, values="wide"),
]

HIDDEN = {
    "traffic": Hidden(
        answer={"passes over y, unfused": 5, "passes over y, fused": 1, "launches saved": 2, "bytes saved": 2_048_000}
    ),
    "linear_relu": Hidden(
        cases=[
            Case("other whole tiles", layer(96, FEW, 64), WHOLE),
            Case("odd sizes", layer(SOME, LARGER_ODD, range(49, 64, 2)), ANY, values="wide"),
            Case("a large batch", layer(LONG, FEW, 2), ANY),
            Case("many outputs of one input", layer(2, 1, LONG), ANY),
        ]
    ),
    "split": Hidden(
        answer={
            "blocks that share one image": 4,
            "multiply each output by a factor of its own": "yes",
            "add an array of y's shape, from an earlier layer": "yes",
            "divide each image's outputs by their sum": "no",
            "the second linear layer": "no",
        }
    ),
    "reloads": Hidden(answer={"linear_relu": 100, "classify": 3_200}),
    "classify": Hidden(
        cases=[
            Case("another small network", network(FEW, SOME, 4, 2), ONE_ROUND, quarters),
            Case("the most hidden values", network(2, ODD, 256, FEW), MANY_ROUNDS, quarters),
            Case("the most classes", network(2, LARGER_ODD, SOME, 100), MANY_ROUNDS, NEGATIVE_SCORES),
            Case("more images, with ties", network(13, 1, ODD, FEW), MANY_ROUNDS, TIED_SCORES),
        ]
    ),
    "describe": Hidden(
        cases=[
            Case("a larger square", layer(48, 48, 48), SQUARES),
            Case("odd sizes", layer(ODD, SOME, LARGER_ODD), ANY, values="wide"),
            Case("one image", layer(1, FEW, SOME), ANY),
        ]
    ),
    "cudnn_layer-gpu": Hidden(cases=LIBRARY_CASES),
    "cutlass_layer-gpu": Hidden(cases=LIBRARY_CASES),
}

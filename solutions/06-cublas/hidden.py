"""The hidden cases of lab 06, and the answers to its questions."""

from exercises import ANY, RAW, SQUARES, layer, product, split_layer

from warpbook.judge import Case, Hidden

# No two of these overlap, so a size that stands in another's place is never right by luck.
FEW = range(3, 8, 2)
SOME = range(17, 32, 2)
ODD = range(35, 62, 2)
LARGER_ODD = range(67, 100, 2)
LONG = range(1025, 2000, 2)


def layer_cases(values: str | dict = "normal") -> list[Case]:
    return [
        Case("a larger square", layer(48, 48, 48), SQUARES, values),
        Case("odd sizes", layer(ODD, SOME, LARGER_ODD), ANY, values),
        Case("long rows", layer(13, LONG, FEW), ANY, values),
        Case("a large batch", layer(LONG, FEW, 2), ANY, values),
        Case("many outputs of one input", layer(2, 1, LONG), ANY, values),
    ]


HIDDEN = {
    "layouts": Hidden(answer={"shape": (3, 2), "element at (0, 1)": 40, "leading dimension": 3}),
    "matmul": Hidden(
        cases=[
            Case("a larger square", product(48, 48, 48), SQUARES),
            Case("a long inner size", product(FEW, LONG, SOME), ANY, values="wide"),
            Case("a tall result", product(LONG, FEW, SOME), ANY),
            Case("a column times a row", product(ODD, 1, LARGER_ODD), ANY),
        ]
    ),
    "weighted_sums": Hidden(cases=layer_cases("wide")),
    "linear": Hidden(cases=layer_cases("wide")),
    "grouped": Hidden(
        cases=[
            Case("two larger groups", split_layer(ODD, 2, SOME, LARGER_ODD), "two groups"),
            Case("many groups", split_layer(ODD, range(9, 17), SOME, FEW), "any number of groups", values="wide"),
            Case("groups of one input", split_layer(SOME, FEW, 1, 2), "any number of groups"),
        ]
    ),
    "rounding": Hidden(
        answer={"4097 in TF32": 4096, "4097 in FP16": 4096, "131072 in TF32": 131072, "131072 in FP16": "inf"}
    ),
    "linear_half": Hidden(
        cases=[*layer_cases(), Case("other large sums", layer(SOME, ODD, FEW), "sums too large for FP16", "large")]
    ),
    "linear_raw": Hidden(cases=layer_cases(RAW)),
    "linear_own": Hidden(cases=layer_cases("wide")),
    "reuse": Hidden(answer={"plain loads": 32_768, "tiled loads": 256, "multiply-adds for each tiled load": 64}),
}

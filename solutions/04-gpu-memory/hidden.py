"""The hidden cases of lab 04, and the answers to its questions. Counts are held to thresholds in visible cases only."""

from exercises import far_below_zero, layer, matrix

from warpbook.judge import Case, Hidden

ODD = range(35, 62, 2)  # more than one tile of 32, and never a whole number of tiles
LARGER_ODD = range(67, 100, 2)
LONG = range(1025, 1200, 2)  # more than one block can hold
LONGEST = range(4001, 5000, 2)

TRANSPOSE = Hidden(
    cases=[
        Case("a larger square", matrix(128, 128), group="squares of whole tiles"),
        Case("odd sides, with values of every size", matrix(ODD, LARGER_ODD), group="any shape", values="huge"),
        Case("one long row", matrix(1, LONG), group="any shape"),
        Case("one long column", matrix(LONG, 1), group="any shape"),
    ]
)

HIDDEN = {
    "warps": Hidden(
        answer={
            "warps in the block": 8,
            "warp of thread (3, 5)": 2,
            "store requests with run = 32": 8,
            "store requests with run = 1": 16,
        }
    ),
    "sectors": Hidden(answer={"x[i]": 4, "x[i + 1]": 5, "x[2 * i]": 8, "x[64 * i]": 32, "x[0]": 1}),
    "add_bias": Hidden(
        cases=[
            Case("a larger square", matrix(96, 96), group="squares"),
            Case("one long row", matrix(1, LONG), group="any shape", values="wide"),
            Case("one long column", matrix(LONG, 1), group="any shape"),
        ]
    ),
    "transpose": TRANSPOSE,
    "transpose_tiled": TRANSPOSE,
    "banks": Hidden(answer={"tile[0][lane]": 1, "tile[lane][0]": 32, "tile[0][0]": 1, "wider[lane][0]": 2}),
    "transpose_fast": TRANSPOSE,
    "smooth": Hidden(
        cases=[
            Case("the longest rows", {"rows": 2, "columns": 1024, "steps": 2}),
            Case("odd rows, and many steps", {"rows": 13, "columns": ODD, "steps": range(11, 50)}, values="wide"),
            Case("one column", {"rows": ODD, "columns": 1, "steps": 4}),
        ]
    ),
    "tiles": Hidden(answer={"phases": 49, "loads of each pixel": 8, "loads of each weight": 4}),
    "linear_tiled": Hidden(
        cases=[
            Case("other whole tiles", layer(64, 128, 32), group="whole tiles"),
            Case(
                "odd sizes, with values of every sign and size",
                layer(range(17, 32, 2), ODD, LARGER_ODD),
                group="any shape",
                values="wide",
            ),
            Case("long rows of large values", layer(13, LONG, 3), group="any shape", values="large"),
            Case("a large batch", layer(LONG, 5, 3), group="any shape"),
            Case("many outputs of one input", layer(1, 1, LONG), group="any shape"),
        ]
    ),
    "tree": Hidden(answer={"steps": 8, "additions": 255, "steps in which one warp does all the adding": 6}),
    "row_sums": Hidden(
        cases=[
            Case("rows of 2,048", matrix(4, 2048), group="powers of two", values="positive"),
            Case("one long row", matrix(1, LONGEST), group="any shape", values="large"),
            Case(
                "many short rows, with values of every sign and size",
                matrix(LARGER_ODD, range(5, 30, 2)),
                group="any shape",
                values="wide",
            ),
        ]
    ),
    "row_maxima": Hidden(
        cases=[
            Case("longer rows", matrix(32, 1024), group="positive values", values="positive"),
            Case("one long row", matrix(1, LONGEST), group="any values and shape", values="wide"),
            Case("many rows of one element", matrix(LONG, 1), group="any values and shape"),
            Case("values far below zero", matrix(LARGER_ODD, ODD), group="any values and shape", values=far_below_zero),
        ]
    ),
    "total": Hidden(
        cases=[
            Case("a multiple of 1,024", {"n": range(2048, 9000, 1024)}, group="whole blocks", values="large"),
            Case("less than a warp", {"n": range(1, 32)}, group="any length", values="negative"),
            Case(
                "an odd length, with values of every sign and size",
                {"n": range(70_001, 100_000, 2)},
                group="any length",
                values="wide",
            ),
        ]
    ),
    "softmax": Hidden(
        cases=[
            Case("one long row", matrix(1, LONGEST), group="small scores"),
            Case("many rows of one score", matrix(LONG, 1), group="small scores"),
            Case("scores of every sign and size", matrix(ODD, LARGER_ODD), group="extreme scores", values="wide"),
            Case("scores far below zero", matrix(13, ODD), group="extreme scores", values=far_below_zero),
            Case("ties", matrix(13, LARGER_ODD), group="extreme scores", values="ties"),
        ]
    ),
}

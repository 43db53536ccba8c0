"""The hidden cases of lab 03, and the answers to its questions."""

from exercises import far_below_zero

from warpbook.judge import Case, Hidden

ODD = range(35, 62, 2)  # more than one block of 32, and never a whole number of blocks
LARGER_ODD = range(67, 100, 2)
LONG = range(1025, 2000, 2)  # more than one block can hold


def layer(batch: int | range, inputs: int | range, outputs: int | range) -> dict:
    return {"batch": batch, "inputs": inputs, "outputs": outputs}


def matrix(rows: int | range, columns: int | range) -> dict:
    return {"rows": rows, "columns": columns}


HIDDEN = {
    "grid": Hidden(answer={"blocks": 4, "spare threads": 240, "threadIdx.x of pixel 600": 88}),
    "add": Hidden(
        cases=[
            Case("a multiple of 1,024", {"n": range(2048, 9000, 1024)}, group="whole blocks"),
            Case("a few elements", {"n": range(2, 30)}, group="any length"),
            Case(
                "a long array of every sign and size",
                {"n": range(70_001, 100_000, 2)},
                group="any length",
                values="wide",
            ),
        ]
    ),
    "relu": Hidden(
        cases=[
            Case("a larger square", matrix(96, 96), group="squares of whole blocks"),
            Case("one long row", matrix(1, LONG), group="any shape"),
            Case("one long column", matrix(LONG, 1), group="any shape"),
            Case("odd sides, with values of every size", matrix(LARGER_ODD, ODD), group="any shape", values="huge"),
        ]
    ),
    "argmax": Hidden(
        cases=[
            Case("another batch of ten scores", matrix(64, 10), group="positive scores", values="positive"),
            Case("one long row", matrix(1, LONG), group="any shape", values="positive"),
            Case("many rows of an odd length", matrix(LONG, ODD), group="any shape", values="positive"),
            Case("scores of every sign and size", matrix(LARGER_ODD, 3), group="negative scores", values="wide"),
            Case("scores far below zero", matrix(13, ODD), group="negative scores", values=far_below_zero),
            Case("ties in longer rows", matrix(ODD, LARGER_ODD), group="ties", values="ties"),
        ]
    ),
    "linear": Hidden(
        cases=[
            Case("a larger square", layer(64, 64, 64), group="squares of whole blocks"),
            Case("the first layer on a small batch", layer(3, 784, 128), group="the network's layers"),
            Case("the second layer on an odd batch", layer(ODD, 128, 10), group="the network's layers"),
            Case(
                "odd sizes, with values of every sign and size",
                layer(ODD, range(17, 32, 2), LARGER_ODD),
                group="any shape",
                values="wide",
            ),
            Case("long rows of large values", layer(13, LONG, 3), group="any shape", values="large"),
            Case("a large batch", layer(LONG, 5, 3), group="any shape"),
            Case("many outputs of one input", layer(1, 1, LONG), group="any shape"),
        ]
    ),
    "loads": Hidden(answer={"loads of each pixel": 128, "loads of each weight": 64}),
    "column_means": Hidden(
        cases=[
            Case("a larger square", matrix(70, 70), group="squares"),
            Case("one row", matrix(1, LONG), group="any shape"),
            Case(
                "odd sides, with values of every sign and size",
                matrix(LARGER_ODD, ODD),
                group="any shape",
                values="wide",
            ),
        ]
    ),
    "plain-cuda": Hidden(answer={"bytes of scores": 2560, "reports a 64 x 64 block": "cudaGetLastError"}),
}

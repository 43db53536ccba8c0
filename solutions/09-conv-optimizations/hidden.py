"""The hidden cases of lab 09, and the answers to its question."""

from exercises import TECHNIQUES, fitting, layer, shape

from warpbook.judge import Case, Hidden

SHAPES = [
    Case(
        "a wide image of odd sizes",
        shape(2, range(2, 4), range(3, 8, 2), range(7, 12, 2), range(65, 100, 2), range(2, 5)),
    ),
    Case(
        "a tall image of odd sizes",
        shape(1, 3, range(2, 4), range(65, 100, 2), range(9, 14, 2), range(5, 8)),
        values="wide",
    ),
    Case("many channels and filters", shape(2, range(6, 11), range(17, 21), range(9, 11), range(11, 13), range(7, 10))),
    Case("many images", shape(range(11, 18), range(1, 4), range(1, 7), range(3, 7), range(3, 7), range(1, 4))),
]
CHUNKS = Case("another chunk", shape(11, 3, range(2, 6), 8, 9, 3) | {"chunk": range(2, 6)})
LAYERS = [Case("layer 1 on several images", layer(1, 3)), Case("layer 2 on several images", layer(2, 2))]
CASES = [*SHAPES, CHUNKS, *LAYERS]

HIDDEN = {
    "budget": Hidden(
        answer={
            "multiply-adds for one image": 3_625_216,
            "time of loads / time of arithmetic": 8,
            "pixels under a tile": 484,
            "loads per multiply-add": 0.5,
            "bytes of copies": 906_304,
        }
    ),
    "conv_own": Hidden(cases=LAYERS),
} | {
    each.name: Hidden(cases=fitting([case for case in CASES if case.kind in each.hidden_kinds], each.tolerance))
    for each in TECHNIQUES
}

"""The hidden cases of lab 10, and the answers to its questions."""

from warpbook.judge import Case, Hidden

HIDDEN = {
    "floor": Hidden(
        answer={
            "bytes, layer 1": 131_984,
            "bytes, layer 2": 99_584,
            "operations, layer 1": 2_508_800,
            "operations, layer 2": 7_250_432,
            "FP32, layer 1": "memory",
            "FP32, layer 2": "arithmetic",
            "tensor cores, layer 2": "memory",
        }
    ),
    "lines": Hidden(
        answer={
            "sectors, plane 0": 4,
            "sectors, plane 1": 5,
            "sectors, plane 2": 4,
            "lines, plane 2": 2,
            "next plane that starts a line": 8,
        }
    ),
    "conv2d_fast": Hidden(
        cases=[
            Case("layer 1, with values of every sign and size", {"layer": 1, "batch": 2}, "layer 1", "wide"),
            Case("layer 2, with values of every sign and size", {"layer": 2, "batch": 2}, "layer 2", "wide"),
            Case("layer 1 on another batch", {"layer": 1, "batch": range(3, 12, 2)}, "any batch size"),
            Case("layer 2 on another batch", {"layer": 2, "batch": range(3, 12, 2)}, "any batch size"),
            Case("layer 1 with other large sums", {"layer": 1, "batch": 1}, "FP32 sums", "large"),
            Case("layer 2 with other large sums", {"layer": 2, "batch": 1}, "FP32 sums", "large"),
        ]
    ),
}

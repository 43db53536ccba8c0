"""The oracles and hidden cases of lab 01, and the answers to its questions."""

import numpy as np

from warpbook.judge import Case, Hidden
from warpbook.nets import layers

ODD = range(11, 30, 2)
LARGER_ODD = range(31, 70, 2)
LONG = range(801, 1000, 2)


def layer(batch: int | range, inputs: int | range, outputs: int | range) -> dict:
    return {"batch": batch, "inputs": inputs, "outputs": outputs}


def forward(x: np.ndarray, w1: np.ndarray, b1: np.ndarray, w2: np.ndarray, b2: np.ndarray) -> np.ndarray:
    return layers.linear(layers.relu(layers.linear(x, w1, b1)), w2, b2)


LINEAR = Hidden(
    oracle=lambda x, w, b, **sizes: layers.linear(x, w, b),
    cases=[
        Case("the first layer on a small batch", layer(3, 784, 128), group="the network's layers"),
        Case("a larger square", layer(20, 20, 20), group="any shape"),
        Case("odd sizes, with values of every sign and size", layer(13, LARGER_ODD, ODD), "any shape", values="wide"),
        Case("long rows of large values", layer(2, LONG, ODD), group="any shape", values="large"),
        Case("a large batch with one input", layer(LONG, 1, 3), group="any shape"),
    ],
    mistakes={
        "the layer without its bias": lambda x, w, b, **sizes: layers.linear(x, w, 0 * b),
        "the layer with w read as (inputs, outputs)": lambda x, w, b, **sizes: x @ w.reshape(w.T.shape) + b,
    },
)

HIDDEN = {
    "flatten": Hidden(
        oracle=lambda images: images.reshape(len(images), -1) / 255,
        cases=[
            Case("a larger batch", {"batch": ODD, "height": 28, "width": 28}, group="28 x 28 images"),
            Case("tall images", {"batch": 13, "height": LARGER_ODD, "width": ODD}, group="any size"),
        ],
    ),
    "linear": LINEAR,
    "relu": Hidden(
        oracle=layers.relu,
        cases=[
            Case("one long row", {"rows": 1, "columns": LONG}, group="any matrix"),
            Case("a large matrix of every sign and size", {"rows": LONG, "columns": ODD}, "any matrix", values="wide"),
        ],
    ),
    "argmax": Hidden(
        oracle=layers.argmax,
        cases=[
            Case("long rows of every sign and size", {"rows": ODD, "columns": LONG}, group="any scores", values="wide"),
            Case("one column", {"rows": ODD, "columns": 1}, group="any scores"),
            Case("ties in longer rows", {"rows": ODD, "columns": LARGER_ODD}, group="ties", values="ties"),
        ],
    ),
    "forward": Hidden(
        oracle=forward,
        cases=[
            Case("equal sizes", {"batch": 12, "inputs": 12, "hidden": 12, "classes": 12}, group="any network"),
            Case("odd sizes", {"batch": 13, "inputs": ODD, "hidden": LARGER_ODD, "classes": ODD}, group="any network"),
        ],
        mistakes={
            "the scores with a ReLU after the last layer": lambda **arrays: layers.relu(forward(**arrays)),
            "the scores with no ReLU": lambda x, w1, b1, w2, b2: layers.linear(layers.linear(x, w1, b1), w2, b2),
        },
    ),
    "work": Hidden(
        answer={"multiply-adds for one image": 101_632, "bytes of weights": 406_528, "uses of each weight": 64}
    ),
    "strides": Hidden(answer={"along a row": 4, "down a column": 3136}),
    "linear_cpp": LINEAR,
}

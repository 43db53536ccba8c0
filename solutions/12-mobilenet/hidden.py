"""The hidden cases of lab 12, the oracles that would give an answer away, and the answers to its questions."""

import numpy as np
from exercises import ANY, ONE_LAUNCH, REUSE, REUSED, SHARE, SHARED, SQUARES, counted, image, sizes, weights

from warpbook import nets
from warpbook.judge import Case, Hidden

EPSILON = 1e-5
FEW, SOME, ODD = range(3, 8, 2), range(9, 16, 2), range(17, 28, 2)


def depthwise(x: np.ndarray, dw: np.ndarray) -> np.ndarray:
    return nets.layers.depthwise(x, dw)


def normalised(z: np.ndarray, norm: np.ndarray, epsilon: float = EPSILON) -> np.ndarray:
    gamma, beta, mean, variance = norm
    return gamma * (z - mean) / np.sqrt(variance + epsilon) + beta


def block(
    x: np.ndarray, dw: np.ndarray, norm1: np.ndarray, pw: np.ndarray, norm2: np.ndarray, epsilon: float = EPSILON
) -> np.ndarray:
    middle = np.maximum(normalised(depthwise(x, dw), norm1, epsilon), 0)
    return np.maximum(normalised(middle @ pw, norm2, epsilon), 0)


def without_first_relu(
    x: np.ndarray, dw: np.ndarray, norm1: np.ndarray, pw: np.ndarray, norm2: np.ndarray
) -> np.ndarray:
    return np.maximum(normalised(normalised(depthwise(x, dw), norm1) @ pw, norm2), 0)


def fold(w: np.ndarray, norm: np.ndarray, epsilon: float = EPSILON) -> tuple[np.ndarray, np.ndarray]:
    bias = normalised(np.zeros(1), norm, epsilon)
    return normalised(w, norm, epsilon) - bias, bias


HIDDEN = {
    "savings": Hidden(
        answer={"ordinary": 18_432, "depthwise": 288, "pointwise": 2_048, "most that it can save": 9},
    ),
    "depthwise": Hidden(
        oracle=depthwise,
        mistakes={
            "the result with flipped filters": lambda x, dw: depthwise(x, dw[::-1, ::-1]),
            "the result with the filters' rows and columns swapped": lambda x, dw: depthwise(x, dw.swapaxes(0, 1)),
        },
        cases=[
            Case("a larger square", image(14, 14, ODD), SQUARES),
            Case("a tall image of every sign and size", image(ODD, FEW, SOME), ANY, "wide"),
            Case("one row", image(1, ODD, FEW), ANY),
        ],
    ),
    "block": Hidden(
        oracle=block,
        mistakes={
            "the block with no ReLU in the middle": without_first_relu,
            "the block with no epsilon": lambda **inputs: block(**inputs, epsilon=0),
        },
        cases=[
            Case("odd sizes", sizes(SOME, FEW, ODD, SOME)),
            Case("many channels", sizes(2, 3, range(100, 129), ODD)),
        ],
    ),
    "fold": Hidden(
        oracle=fold,
        mistakes={"the weights with no epsilon": lambda w, norm: fold(w, norm, epsilon=0)},
        cases=[
            Case("other depthwise weights", weights("depthwise", ODD), "depthwise weights"),
            Case("other pointwise weights", weights("pointwise", ODD, SOME), "pointwise weights"),
        ],
    ),
    "nest": Hidden(
        answer={"times computed, by default": 64, "floats kept, compute_root": 401_408, "floats kept, by rows": 3_584}
    ),
    "traffic": Hidden(answer={"four kernels": 1_408, "two kernels": 640, "one kernel": 384}),
    "fused": Hidden(
        cases=[
            Case("a tall image of every sign and size", {"batch": 2, **sizes(ODD, FEW, SOME, ODD)}, ONE_LAUNCH, "wide"),
            Case("the most channels", {"batch": 1, **sizes(1, 2, 512, 512)}, ONE_LAUNCH),
            Case("a batch of 13", {"batch": 13, **sizes(2, FEW, FEW, 4)}, ONE_LAUNCH),
            counted("the early block's channels on a wider image", SHARED, SHARE, width=32),
            counted("the early block's channels on a taller image", REUSED, REUSE, height=32),
        ]
    ),
}

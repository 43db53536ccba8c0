"""The exercises of lab 08: what each is called with, its limits, and the cases that students can see."""

import numpy as np

from warpbook import nets
from warpbook.judge import (
    AccuracyExercise,
    Case,
    CppExercise,
    Input,
    KernelExercise,
    Output,
    Question,
    SumOfProducts,
    TimedExercise,
)

Size = int | range

LIMITS = {
    "batch": (1, 10_000),
    "channels": (1, 128),
    "height": (1, 2_000),
    "width": (1, 2_000),
    "filters": (1, 128),
    "k": (1, 11),
}


def sizes(batch: Size, channels: Size, height: Size, width: Size, filters: Size, k: Size) -> dict[str, Size]:
    return {"batch": batch, "channels": channels, "height": height, "width": width, "filters": filters, "k": k}


def layer_1(batch: int) -> dict[str, Size]:
    return sizes(batch, 1, 86, 86, 4, 7)


def layer_2(batch: int) -> dict[str, Size]:
    return sizes(batch, 4, 40, 40, 16, 7)


def arrays(batch: int, channels: int, height: int, width: int, filters: int, k: int) -> dict[str, Input | Output]:
    return {
        "y": Output((batch, filters, height - k + 1, width - k + 1)),
        "x": Input((batch, channels, height, width)),
        "w": Input((filters, channels, k, k)),
    }


def operations(batch: int, channels: int, height: int, width: int, filters: int, k: int) -> int:
    return 2 * batch * filters * (height - k + 1) * (width - k + 1) * channels * k * k


def convolution(x: np.ndarray, w: np.ndarray, **_: int) -> np.ndarray:
    return nets.layers.conv2d(x, w)


def misread(array: np.ndarray, first: int, second: int) -> np.ndarray:
    """What code sees if it takes two axes of an array to be stored in the other order."""
    return array.reshape(array.swapaxes(first, second).shape).swapaxes(first, second)


def about_the_window(index: tuple[int, ...], got: np.ndarray, x: np.ndarray, w: np.ndarray, **_: int) -> str:
    """Names the inputs of a wrong output, and spells them out where they are few enough to work by hand."""
    image, kind, row, column = index
    k = w.shape[-1]
    names = f"The right value is the sum of x[{image}, :, {row}:{row + k}, {column}:{column + k}] * w[{kind}]"
    pairs = zip(x[image, :, row : row + k, column : column + k].flat, w[kind].flat, strict=True)
    terms = " + ".join(f"({pixel:.3g} * {weight:.3g})" for pixel, weight in pairs)
    return f"{names}, which is {terms}." if w[kind].size <= 9 else f"{names}."


def digits(random: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    return random.integers(1, 10, shape)


MISTAKES = {
    "the convolution with a flipped filter": lambda x, w, **_: convolution(x, w[:, :, ::-1, ::-1]),
    "the convolution with the filter's rows and columns swapped": lambda x, w, **_: convolution(x, w.swapaxes(2, 3)),
    "the convolution with height and width swapped": lambda x, w, **_: convolution(
        x.reshape(x.swapaxes(2, 3).shape), w
    ),
    "the first image's result, for every image": lambda x, w, **_: convolution(x[[0] * len(x)], w),
    "the first filter's result, for every filter": lambda x, w, **_: convolution(x, w[[0] * len(w)]),
    "the sum over the first channel alone": lambda x, w, **_: convolution(x[:, :1], w[:, :1]),
    "the sum over the last channel alone": lambda x, w, **_: convolution(x[:, -1:], w[:, -1:]),
    "the convolution with w read as (channels, filters, k, k)": lambda x, w, **_: convolution(x, misread(w, 0, 1)),
    "the convolution with x read as (channels, batch, height, width)": lambda x, w, **_: convolution(
        misread(x, 0, 1), w
    ),
}
TOLERANCE = SumOfProducts(terms=lambda w, **_: w[0].size)

SQUARE, NETWORK, ANY = "square images", "the network's layers", "any shape"
SMALL_CASES = [
    Case("small enough to work by hand", sizes(1, 1, 4, 4, 1, 2), SQUARE, values=digits),
    Case("several images, channels and filters", sizes(2, 3, 8, 8, 4, 3), SQUARE),
    Case("a wide image", sizes(2, 2, 7, 37, 3, 5), ANY),
    Case("a tall image", sizes(1, 3, 41, 9, 2, 4), ANY, values="wide"),
    Case("a filter as large as the image", sizes(13, 2, 11, 11, 5, 11), ANY, values="large"),
    Case("filters of one pixel", sizes(3, 19, 3, 5, 21, 1), ANY),
]
SMALL_HIDDEN_KINDS = [
    "other square images",
    "odd sides, with values of every sign and size",
    "many channels of large values",
    "many filters",
    "the largest filter",
    "one long row",
    "one long column",
    "a large batch",
]

by_hand = Question(
    name="by-hand", hint="Nothing is flipped. y has one plane for each filter, and each side loses k - 1."
)

work = Question(name="work", hint="Count the outputs, then the multiply-adds of one output: channels * k * k.")

conv2d_cpu = CppExercise(
    name="conv2d_cpu",
    arguments=lambda **given: arrays(**given) | given,
    oracle=convolution,
    tolerance=TOLERANCE,
    limits=LIMITS,
    groups={SQUARE: 1, ANY: 1},
    cases=SMALL_CASES,
    hidden_kinds=SMALL_HIDDEN_KINDS,
    mistakes=MISTAKES,
    explain=about_the_window,
    hint="Each array has its own shape, so each has its own flat index. Start the sum at 0 once for each output.",
)

conv2d = KernelExercise(
    name="conv2d",
    arguments=arrays,
    oracle=convolution,
    tolerance=TOLERANCE,
    limits=LIMITS,
    groups={SQUARE: 1, NETWORK: 2, ANY: 2},
    cases=[
        *SMALL_CASES,
        Case("a long row", sizes(1, 1, 3, 1_031, 2, 2), ANY),
        Case("many images", sizes(1_031, 1, 3, 2, 1, 2), ANY),
        Case("layer 1 on two images", layer_1(2), NETWORK),
        Case("layer 2 on one image", layer_2(1), NETWORK),
    ],
    hidden_kinds=[*SMALL_HIDDEN_KINDS, "layer 1 on one image", "layer 2 on two images"],
    mistakes=MISTAKES,
    explain=about_the_window,
    timed=[Case("layer 1", layer_1(10_000)), Case("layer 2", layer_2(10_000))],
    batched=["y", "x"],
    operations=operations,
    seconds=60,
    hint="The grid covers y, not x. A row of y is width - k + 1 long, and a row of x is width long.",
)

PASS_FIRST = "Get the check of conv2d to pass first."

accuracy = AccuracyExercise(
    name="accuracy", network="cnn", layers={"conv2d": conv2d}, images=100, batch=50, hint=PASS_FIRST
)

full_size = Question(name="full-size", hint="A grid's y and z stop at 65,535, and an int at 2,147,483,647.")

timed = TimedExercise(name="conv2d-gpu", of=conv2d)

full_accuracy = AccuracyExercise(
    name="accuracy-gpu", network="cnn", layers={"conv2d": conv2d}, needs_gpu=True, hint=PASS_FIRST
)

loads = Question(name="loads", hint="Each multiply-add loads one pixel and one weight. Which outputs need a given one?")

EXERCISES = [by_hand, work, conv2d_cpu, conv2d, accuracy, full_size, timed, full_accuracy, loads]

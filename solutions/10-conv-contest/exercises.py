"""The exercises of lab 10: what each is called with, its limits, and the cases that students can see."""

import numpy as np

from warpbook import nets
from warpbook.judge import AccuracyExercise, Case, Input, KernelExercise, Output, Question, SumOfProducts, TimedExercise

K = 7
# Each layer's input channels, filters, and the side of its input.
LAYERS = {1: (1, 4, 86), 2: (4, 16, 40)}


def arguments(layer: int, batch: int) -> dict[str, Input | Output]:
    channels, filters, size = LAYERS[layer]
    return {
        "y": Output((batch, filters, size - K + 1, size - K + 1)),
        "x": Input((batch, channels, size, size)),
        "w": Input((filters, channels, K, K)),
    }


def operations(layer: int, batch: int) -> int:
    channels, filters, size = LAYERS[layer]
    return 2 * batch * filters * (size - K + 1) ** 2 * channels * K * K


def convolution(x: np.ndarray, w: np.ndarray) -> np.ndarray:
    return nets.layers.conv2d(x, w)


floor = Question(
    name="floor",
    hint="A float takes 4 bytes. Each output takes channels * 7 * 7 multiplications, and as many additions.",
)

lines = Question(name="lines", hint="A plane has 34 * 34 * 4 bytes. What is left over when you divide by 32? By 128?")

conv2d_fast = KernelExercise(
    name="conv2d_fast",
    arguments=arguments,
    oracle=convolution,
    tolerance=SumOfProducts(terms=lambda x, w: w[0].size, precision="fp16"),
    limits={"layer": (1, 2), "batch": (1, 10_000)},
    groups={"layer 1": 3, "layer 2": 3, "any batch size": 2, "FP32 sums": 2},
    cases=[
        Case("layer 1", {"layer": 1, "batch": 2}, group="layer 1"),
        Case("layer 2", {"layer": 2, "batch": 2}, group="layer 2"),
        Case("layer 1 on one image", {"layer": 1, "batch": 1}, group="any batch size", values="wide"),
        Case("layer 2 on one image", {"layer": 2, "batch": 1}, group="any batch size", values="wide"),
        Case("layer 1 on an odd batch", {"layer": 1, "batch": 13}, group="any batch size"),
        Case("layer 2 on an odd batch", {"layer": 2, "batch": 13}, group="any batch size"),
        Case("layer 1 with sums too large for FP16", {"layer": 1, "batch": 1}, group="FP32 sums", values="large"),
        Case("layer 2 with sums too large for FP16", {"layer": 2, "batch": 1}, group="FP32 sums", values="large"),
    ],
    hidden_kinds=[
        "layer 1, with values of every sign and size",
        "layer 2, with values of every sign and size",
        "layer 1 on another batch",
        "layer 2 on another batch",
        "layer 1 with other large sums",
        "layer 2 with other large sums",
    ],
    mistakes={
        "the convolution with a flipped filter": lambda x, w: convolution(x, w[:, :, ::-1, ::-1]),
        "the convolution with the filter's rows and columns swapped": lambda x, w: convolution(x, w.swapaxes(2, 3)),
    },
    allow={"launch", "copy", "gemm"},
    timed=[Case("layer 1", {"layer": 1, "batch": 10_000}), Case("layer 2", {"layer": 2, "batch": 10_000})],
    batched=["y", "x"],
    operations=operations,
    seconds=60,
    hint="Go back to your last version that passed, and make the change again in smaller steps.",
)

PASS_FIRST = "Get the check of conv2d_fast to pass first."

accuracy = AccuracyExercise(
    name="accuracy", network="cnn", layers={"conv2d": conv2d_fast}, images=10, batch=10, hint=PASS_FIRST
)


def cudnn(y: object, x: object, w: object) -> None:
    """cuDNN through PyTorch, with TF32 allowed: a mark in the ranking."""
    import torch

    torch.backends.cudnn.benchmark = torch.backends.cudnn.allow_tf32 = True
    torch.nn.functional.conv2d(torch.from_dlpack(x), torch.from_dlpack(w))


timed = TimedExercise(name="conv2d_fast-gpu", of=conv2d_fast, peers={"cuDNN": cudnn})

full_accuracy = AccuracyExercise(
    name="accuracy-gpu", network="cnn", layers={"conv2d": conv2d_fast}, needs_gpu=True, hint=PASS_FIRST
)

EXERCISES = [floor, lines, conv2d_fast, accuracy, timed, full_accuracy]

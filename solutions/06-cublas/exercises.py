"""The exercises of lab 06: what each is called with, its limits, and the cases that students can see."""

import numpy as np

from warpbook import nets
from warpbook.judge import AccuracyExercise, Case, Evidence, Input, KernelExercise, Output, Question, SumOfProducts

Size = int | range

SIZE = (1, 2_048)
LAYER_LIMITS = {"batch": (1, 10_000), "inputs": SIZE, "outputs": SIZE}
SQUARES, ANY = "squares", "any shape"
GROUPS = {SQUARES: 1, ANY: 3}


def product(rows: Size, inner: Size, columns: Size) -> dict[str, Size]:
    return {"rows": rows, "inner": inner, "columns": columns}


def layer(batch: Size, inputs: Size, outputs: Size) -> dict[str, Size]:
    return {"batch": batch, "inputs": inputs, "outputs": outputs}


def split_layer(batch: Size, groups: Size, inputs: Size, outputs: Size) -> dict[str, Size]:
    return {"batch": batch, "groups": groups, "inputs": inputs, "outputs": outputs}


def misread(matrix: np.ndarray) -> np.ndarray:
    """A matrix of the same shape, from the same memory taken column by column."""
    return matrix.reshape(matrix.T.shape).T


def one_product(evidence: Evidence) -> str | None:
    products = sum(gemm.shape.batch for gemm in evidence.plan.gemms)
    return None if products == 1 else f"But they take {products:,} products, and one call of gemmEx can do it all."


layouts = Question(name="layouts", hint="cuBLAS fills the first column from the top, then the second.")

matmul = KernelExercise(
    name="matmul",
    arguments=lambda rows, inner, columns: {
        "c": Output((rows, columns)),
        "a": Input((rows, inner)),
        "b": Input((inner, columns)),
    },
    oracle=lambda a, b: a @ b,
    tolerance=SumOfProducts(terms=lambda a, b: len(b)),
    limits={"rows": SIZE, "inner": SIZE, "columns": SIZE},
    groups=GROUPS,
    cases=[
        Case("three equal sizes", product(8, 8, 8), SQUARES),
        Case("the figure's shapes", product(2, 3, 4), ANY),
        Case("three odd sizes", product(37, 13, 7), ANY, values="wide"),
        Case("a row times a matrix", product(1, 50, 9), ANY),
    ],
    hidden_kinds=["a larger square", "a long inner size", "a tall result", "a column times a row"],
    mistakes={
        "b @ a, the product in the other order": lambda a, b: b @ a,
        "a @ b.T": lambda a, b: a @ misread(b),
        "a.T @ b": lambda a, b: misread(a) @ b,
        "a.T @ b.T": lambda a, b: misread(a) @ misread(b),
        "b @ a.T": lambda a, b: b @ a.T,
        "b.T @ a": lambda a, b: b.T @ a,
    },
    allow={"gemm"},
    require=one_product,
    hint="cuBLAS sees every array transposed, so ask it for c.T = b.T @ a.T. Each leading dimension is a shape[1].",
)


def sums_arguments(batch: int, inputs: int, outputs: int) -> dict[str, Input | Output]:
    return {"y": Output((batch, outputs)), "x": Input((batch, inputs)), "w": Input((outputs, inputs))}


def layer_arguments(batch: int, inputs: int, outputs: int) -> dict[str, Input | Output]:
    return sums_arguments(batch, inputs, outputs) | {"b": Input((outputs,))}


LAYER_CASES = [
    Case("three equal sizes", layer(8, 8, 8), SQUARES),
    Case("three odd sizes", layer(13, 7, 37), ANY, values="wide"),
    Case("the first layer on one image", layer(1, 784, 128), ANY),
    Case("the second layer", layer(64, 128, 10), ANY),
]
LAYER_KINDS = ["a larger square", "odd sizes", "long rows", "a large batch", "many outputs of one input"]

weighted_sums = KernelExercise(
    name="weighted_sums",
    arguments=sums_arguments,
    oracle=lambda x, w: x @ w.T,
    tolerance=SumOfProducts(terms=lambda x, w: x.shape[1]),
    limits=LAYER_LIMITS,
    groups=GROUPS,
    cases=LAYER_CASES,
    hidden_kinds=LAYER_KINDS,
    mistakes={
        "the product with w read as (inputs, outputs)": lambda x, w: x @ misread(w).T,
        "the product with x read as (inputs, batch)": lambda x, w: misread(x) @ w.T,
        "the product with both x and w transposed": lambda x, w: misread(x) @ misread(w).T,
    },
    allow={"gemm"},
    require=one_product,
    hint="Ask cuBLAS for y.T = w @ x.T. It sees x.T already, but it sees w.T where you need w.",
)


def bias_by_beta(evidence: Evidence) -> str | None:
    if any(gemm.shape.beta for gemm in evidence.plan.gemms):
        return None
    return "But beta is 0. Put the bias in y first, and let the call add to it."


def in_first_row(x: np.ndarray, w: np.ndarray, b: np.ndarray) -> np.ndarray:
    y = x @ w.T
    y[0] += b
    return y


def layer_exercise(name: str, precision: str, **details: object) -> KernelExercise:
    """The linear layer, which this lab computes in four ways."""
    shared = {
        "arguments": layer_arguments,
        "oracle": lambda x, w, b: nets.layers.linear(x, w, b),
        "tolerance": SumOfProducts(terms=lambda x, w, b: x.shape[1] + 1, precision=precision),
        "limits": LAYER_LIMITS,
        "groups": GROUPS,
        "cases": LAYER_CASES,
        "hidden_kinds": LAYER_KINDS,
        "mistakes": {
            "the layer without its bias": lambda x, w, b: x @ w.T,
            "the layer with its bias added twice": lambda x, w, b: x @ w.T + 2 * b,
            "the layer with its bias in the first row alone": in_first_row,
            "the bias alone": lambda x, w, b: 0 * (x @ w.T) + b,
            "the layer with w read as (inputs, outputs)": lambda x, w, b: x @ misread(w).T + b,
            "a transposed product, plus the bias": lambda x, w, b: (w @ x.T).reshape(len(x), len(w)) + b,
        },
        "allow": {"copy", "gemm"},
        "timed": [Case("the first layer", layer(10_000, 784, 128)), Case("a large layer", layer(2_048, 2_048, 2_048))],
        "batched": ["y", "x"],
        "operations": lambda batch, inputs, outputs: 2 * batch * inputs * outputs,
    }
    return KernelExercise(name=name, **shared | details)


linear = layer_exercise(
    "linear", "fp32", require=bias_by_beta, hint="Copy b into every row of y, then add the product with beta = 1."
)

accuracy = AccuracyExercise(
    name="accuracy", network="mlp", layers={"linear": linear}, hint="Get the check of linear to pass first."
)


def by_groups(x: np.ndarray, w: np.ndarray) -> np.ndarray:
    return np.hstack([part @ weights.T for part, weights in zip(np.hsplit(x, len(w)), w, strict=True)])


def with_short_steps(x: np.ndarray, w: np.ndarray) -> np.ndarray:
    groups, _, inputs = w.shape
    parts = [x.ravel()[group * inputs :][: len(x) * inputs].reshape(-1, inputs) for group in range(groups)]
    return by_groups(np.hstack(parts), w)


def one_product_a_group(evidence: Evidence) -> str | None:
    products, groups = sum(gemm.shape.batch for gemm in evidence.plan.gemms), evidence.sizes["groups"]
    if products <= groups:
        return None
    return f"But they take {products:,} products for {groups} group(s). Leading dimensions let one do a whole group."


grouped = KernelExercise(
    name="grouped",
    arguments=lambda batch, groups, inputs, outputs: {
        "y": Output((batch, groups * outputs)),
        "x": Input((batch, groups * inputs)),
        "w": Input((groups, outputs, inputs)),
    },
    oracle=by_groups,
    tolerance=SumOfProducts(terms=lambda x, w: w.shape[2]),
    limits=LAYER_LIMITS | {"groups": (1, 16)},
    groups={"two groups": 1, "any number of groups": 1},
    cases=[
        Case("the figure's shapes", split_layer(4, 2, 3, 2), "two groups"),
        Case("four bands of an image", split_layer(13, 4, 196, 10), "any number of groups"),
        Case("odd sizes", split_layer(5, 3, 7, 11), "any number of groups", values="wide"),
        Case("one group", split_layer(3, 1, 5, 2), "any number of groups"),
    ],
    hidden_kinds=["two larger groups", "many groups", "groups of one input"],
    mistakes={
        "what you get if the leading dimension of x is the width of a slice": with_short_steps,
        "the first group's weights, used for every group": lambda x, w: by_groups(x, w[[0] * len(w)]),
        "the first group's inputs, used for every group": lambda x, w: np.hstack(x[:, : w.shape[2]] @ w.mT),
        "the product with each w read as (inputs, outputs)": lambda x, w: by_groups(x, w.reshape(w.mT.shape).mT),
    },
    allow={"gemm"},
    require=one_product_a_group,
    hint="m, n and k describe one group. The leading dimensions of x and y describe the whole arrays.",
)

rounding = Question(name="rounding", hint="Both formats keep 10 bits of fraction. Only FP16 has a small range.")


def half_operands(evidence: Evidence) -> str | None:
    if any(gemm.a.dtype == "float16" for gemm in evidence.plan.gemms):
        return None
    return "But cuBLAS was given float32 arrays. Convert x and w to float16."


linear_half = layer_exercise(
    "linear_half",
    "fp16",
    groups=GROUPS | {"sums too large for FP16": 1},
    cases=[
        Case("three equal sizes", layer(8, 8, 8), SQUARES),
        Case("three odd sizes", layer(13, 7, 37), ANY),
        Case("the second layer", layer(64, 128, 10), ANY),
        Case("large sums", layer(5, 64, 3), "sums too large for FP16", values="large"),
    ],
    hidden_kinds=[*LAYER_KINDS, "other large sums"],
    require=half_operands,
    hint="Convert x and w with .astype(np.float16). Leave y and b in FP32.",
)


def readings(random: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    return random.uniform(-8e6, 8e6, shape)


def high_readings(random: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    return abs(readings(random, shape))


RAW = {"x": readings, "b": readings}


def on_tensor_cores(evidence: Evidence) -> str | None:
    if any(gemm.shape.compute != "fp32" or gemm.a.dtype == "float16" for gemm in evidence.plan.gemms):
        return None
    return "But plain FP32 does not use the tensor cores. Choose a format that does."


def about_overflow(index: tuple[int, ...], got: np.ndarray, **_: np.ndarray) -> str | None:
    return None if np.isfinite(got[index]) else "Did an operand overflow? FP16 holds nothing above 65,504."


linear_raw = layer_exercise(
    "linear_raw",
    "tf32",
    cases=[
        Case("three equal sizes", layer(8, 8, 8), SQUARES, values=RAW | {"x": high_readings, "w": "positive"}),
        Case("three odd sizes", layer(13, 7, 37), ANY, values=RAW),
        Case("long rows", layer(64, 784, 10), ANY, values=RAW),
    ],
    require=on_tensor_cores,
    explain=about_overflow,
    hint="Which of the two fast formats has room for 8 million?",
)

linear_own = layer_exercise(
    "linear_own",
    "fp32",
    allow={"launch", "copy"},
    hint="Rows of x and of w are `inputs` long, and rows of y are `outputs` long. Start a local sum from the bias.",
)

reuse = Question(
    name="reuse", hint="For one value of k, a tile needs one pixel of each image and one weight of each output."
)

EXERCISES = [layouts, matmul, weighted_sums, linear, accuracy, grouped, rounding, linear_half, linear_raw]
EXERCISES += [linear_own, reuse]

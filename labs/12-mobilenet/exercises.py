"""The exercises of lab 12: what each is called with, its limits, and the cases that students can see."""

import numpy as np

from warpbook import nets
from warpbook.judge import (
    Case,
    Close,
    Evidence,
    FunctionExercise,
    Input,
    KernelExercise,
    Output,
    Question,
    SpeedExercise,
    SumOfProducts,
    TimedExercise,
)

Arguments = dict[str, Input | Output | int]

SQUARES, ANY = "square images", "any shape"
ONE_LAUNCH, SHARED, REUSED = "any shape, in one launch", "each depthwise value is shared", "each weight is reused"
MOST_LOADS = {SHARED: 100, REUSED: 20}  # from global memory, for each element of y


def sizes(height: int | range, width: int | range, channels: int | range, outputs: int | range) -> dict:
    return {"height": height, "width": width, "channels": channels, "outputs": outputs}


def image(height: int | range, width: int | range, channels: int | range) -> dict:
    return {"height": height, "width": width, "channels": channels}


EARLY, LATE = sizes(112, 112, 32, 64), sizes(14, 14, 512, 512)
IMAGE_LIMITS = {"height": (1, 112), "width": (1, 112), "channels": (1, 512)}
LIMITS = IMAGE_LIMITS | {"outputs": (1, 512)}


def statistics(random: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """A batch norm's gamma, beta, mean and variance. One variance is so small that epsilon matters."""
    rows = random.standard_normal(shape)
    rows[3] = random.uniform(0.2, 3, shape[1])
    rows[0, 0], rows[3, 0] = 0.004, 1e-5
    return rows


def norm(channels: int) -> Input:
    return Input((4, channels), "float64", statistics)


def folded_arguments(height: int, width: int, channels: int, outputs: int, batch: tuple[int, ...] = ()) -> Arguments:
    return {
        "y": Output((*batch, height, width, outputs)),
        "x": Input((*batch, height, width, channels)),
        "dw": Input((3, 3, channels)),
        "db": Input((channels,)),
        "pw": Input((channels, outputs)),
        "pb": Input((outputs,)),
    }


def folded(x: np.ndarray, dw: np.ndarray, db: np.ndarray, pw: np.ndarray, pb: np.ndarray, **sizes: int) -> np.ndarray:
    middle = nets.layers.relu(nets.layers.depthwise(x, dw) + db)
    y = nets.layers.linear(middle.reshape(-1, len(pw)), pw.T, pb)
    return nets.layers.relu(y).reshape(*x.shape[:-1], -1)


# The errors of the two sums add up, as those of one longer sum would.
FOLDED_TOLERANCE = SumOfProducts(terms=lambda pw, **others: 2 * (10 + len(pw) + 1))
DOUBLES = Close(relative=1e-5, absolute=1e-4)  # wide enough for an answer that works in float32

savings = Question(
    name="savings",
    hint="Count what one pixel of the output costs, over all its channels. The image's size then cancels out.",
)

depthwise = FunctionExercise(
    name="depthwise",
    arguments=lambda height, width, channels: {
        "y": Output((height, width, channels)),
        "x": Input((height, width, channels)),
        "dw": Input((3, 3, channels)),
    },
    tolerance=SumOfProducts(terms=lambda x, dw: 9),
    limits=IMAGE_LIMITS,
    groups={SQUARES: 1, ANY: 1},
    cases=[
        Case("one channel", image(4, 4, 1), SQUARES),
        Case("several channels", image(6, 6, 4), SQUARES),
        Case("a wide image", image(5, 9, 3), ANY),
        Case("one pixel", image(1, 1, 5), ANY),
    ],
    hidden_kinds=["a larger square", "a tall image of every sign and size", "one row"],
    hint="Pad the rows and columns but not the channels. Then add up nine shifted slices, each times its dw[p, q].",
)

block = FunctionExercise(
    name="block",
    arguments=lambda height, width, channels, outputs: {
        "y": Output((height, width, outputs), "float64"),
        "x": Input((height, width, channels), "float64"),
        "dw": Input((3, 3, channels), "float64"),
        "norm1": norm(channels),
        "pw": Input((channels, outputs), "float64"),
        "norm2": norm(outputs),
    },
    tolerance=DOUBLES,
    limits=LIMITS,
    cases=[
        Case("as many outputs as channels", sizes(4, 4, 6, 6)),
        Case("more outputs than channels", sizes(5, 7, 3, 8)),
        Case("one pixel", sizes(1, 1, 9, 4)),
    ],
    hidden_kinds=["odd sizes", "many channels"],
    hint="The order is depthwise, batch norm, ReLU, pointwise, batch norm, ReLU. Epsilon goes inside the square root.",
)


def fold_arguments(kind: str, channels: int, outputs: int) -> Arguments:
    shape = (3, 3, channels) if kind == "depthwise" else (channels, outputs)
    return {
        "folded_w": Output(shape, "float64"),
        "bias": Output(shape[-1:], "float64"),
        "w": Input(shape, "float64"),
        "norm": norm(shape[-1]),
    }


def weights(kind: str, channels: int | range, outputs: int | range = 1) -> dict:
    return {"kind": kind, "channels": channels, "outputs": outputs}


fold = FunctionExercise(
    name="fold",
    arguments=fold_arguments,
    tolerance=DOUBLES,
    limits={"channels": (1, 512), "outputs": (1, 512)},
    groups={"depthwise weights": 1, "pointwise weights": 1},
    cases=[
        Case("depthwise weights", weights("depthwise", 5), "depthwise weights"),
        Case("square pointwise weights", weights("pointwise", 4, 4), "pointwise weights"),
        Case("more outputs than channels", weights("pointwise", 3, 7), "pointwise weights"),
    ],
    hidden_kinds=["other depthwise weights", "other pointwise weights"],
    hint="Multiply out the batch norm of z, and collect it as scale * z + shift. The mean is scaled too.",
)

nest = Question(name="nest", hint="Follow one pixel. Which lines run inside the loop over m, and how often?")

fast_block = SpeedExercise(
    name="fast_block",
    arguments=lambda **sizes: folded_arguments(**sizes) | sizes,
    oracle=folded,
    tolerance=FOLDED_TOLERANCE,
    timed=[Case("the early block", EARLY), Case("the late block", LATE)],
    baseline="plain_block.cpp:plain_block",
    ratios={"the early block": (2, 4, 8), "the late block": (3, 8, 16)},
    threads=2,
    late=["dw"],
    build="halide_block:compiled",
    probe="halide_block:probe",
    hint="Take the four steps in order, and check after each: middle once, vectors, a tile in registers, threads.",
)

traffic = Question(name="traffic", hint="Count floats for one pixel: 32 in x, 32 in the middle and 64 in y.")


def one_launch(evidence: Evidence) -> str | None:
    launches, scratch = len(evidence.plan.launches), len(evidence.plan.scratch)
    if launches > 1:
        return f"But a fused block is one launch, and this is {launches}."
    return "But it uses a scratch array. Keep the middle in shared memory or registers." if scratch else None


def counted(kind: str, group: str, advice: str, height: int = 16, width: int = 16) -> Case:
    def few_loads(evidence: Evidence) -> str | None:
        loads, most = evidence.counts.global_loads / (height * width * 64), MOST_LOADS[group]
        found = f"But it makes {loads:.1f} loads from global memory for each output, and may make {most}. {advice}"
        return found if loads > most else None

    return Case(kind, {"batch": 1, **sizes(height, width, 32, 64)}, group, require=few_loads)


SHARE = "Is each value of the middle computed once for all of a pixel's outputs?"
REUSE = "Let one load of a pointwise weight serve several pixels."

fused = KernelExercise(
    name="fused",
    arguments=lambda batch, **sizes: folded_arguments(**sizes, batch=(batch,)),
    oracle=folded,
    tolerance=FOLDED_TOLERANCE,
    limits=LIMITS | {"batch": (1, 64)},
    groups={ONE_LAUNCH: 2, SHARED: 1, REUSED: 1},
    cases=[
        Case("a small image", {"batch": 1, **sizes(4, 4, 8, 8)}, ONE_LAUNCH),
        Case("odd sizes", {"batch": 2, **sizes(9, 19, 5, 7)}, ONE_LAUNCH),
        Case("more channels than a block has threads", {"batch": 1, **sizes(2, 3, 300, 70)}, ONE_LAUNCH),
        Case("many outputs of one pixel", {"batch": 3, **sizes(1, 1, 3, 512)}, ONE_LAUNCH),
        counted("the early block's channels", SHARED, SHARE),
        counted("the same, with fewer loads", REUSED, REUSE),
    ],
    hidden_kinds=[
        "a tall image of every sign and size",
        "the most channels",
        "a batch of 13",
        "the early block's channels on a wider image",
        "the early block's channels on a taller image",
    ],
    require=one_launch,
    allow={"launch"},
    timed=[Case("the early block", {"batch": 64, **EARLY}), Case("the late block", {"batch": 64, **LATE})],
    batched=["y", "x"],
    operations=lambda batch, height, width, channels, outputs: 2 * batch * height * width * channels * (9 + outputs),
    seconds=30,
    hint="Fill a tile of the middle in shared memory, wait at a barrier, and then multiply it by the weights.",
)

timed = TimedExercise(name="fused-gpu", of=fused, hint="Get the check of fused to pass first.")

EXERCISES = [savings, depthwise, block, fold, nest, fast_block, traffic, fused, timed]

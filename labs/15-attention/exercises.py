"""The exercises of lab 15: what each is called with, its limits, and the cases that students can see."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from warpbook.judge import (
    Case,
    Close,
    Evidence,
    FunctionExercise,
    Input,
    KernelExercise,
    Output,
    Question,
    TimedExercise,
)

Draw = Callable[[np.random.Generator, tuple[int, ...]], np.ndarray]

# ---- The right results. For an Op Time, they are worked out on CuPy's arrays ----

ROWS_AT_ONCE = 1024  # so that the scores fit on a small card


def softmax(scores: np.ndarray) -> np.ndarray:
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def causal(q: np.ndarray, k: np.ndarray, v: np.ndarray) -> np.ndarray:
    heads, length, width = q.shape
    out = np.empty_like(q)
    for head in range(heads):
        for first in range(0, length, ROWS_AT_ONCE):
            end = first + ROWS_AT_ONCE
            scores = q[head, first:end] @ k[head, :end].T / math.sqrt(width)
            scores += np.triu(np.full_like(scores, -np.inf), first + 1)
            out[head, first:end] = softmax(scores) @ v[head, :end]
    return out


def newest(q: np.ndarray, k: np.ndarray, v: np.ndarray, length: int) -> np.ndarray:
    scores = (k[:, :length] * q[:, None]).sum(axis=-1) / math.sqrt(q.shape[-1])
    return (softmax(scores)[:, :, None] * v[:, :length]).sum(axis=1)


def seeing(ahead: int) -> Callable[..., np.ndarray]:
    """Attention in which a query sees this many keys after its own."""

    def oracle(q: np.ndarray, k: np.ndarray, v: np.ndarray) -> np.ndarray:
        scores = q @ k.swapaxes(1, 2) / math.sqrt(q.shape[-1])
        return softmax(scores + np.triu(np.full_like(scores, -np.inf), ahead + 1)) @ v

    return oracle


MISTAKES = {
    "attention with no mask, in which every query sees every key": seeing(4096),
    "attention in which a query also sees the key after its own": seeing(1),
    "attention whose scores are not divided by sqrt(width)": lambda q, k, v: causal(q * q.shape[-1] ** 0.5, k, v),
    "attention with q and k swapped": lambda q, k, v: causal(k, q, v),
}


@dataclass(frozen=True)
class WeightedAverage:
    """The tolerance of attention. Scores and sums are FP32, and `precision` is that of the weights and the output.

    An output is an average of a column of v, so its error is at most the weights' relative error times that column's
    largest value. A weight's relative error is its score's absolute error, which grows with the norms of q and k.
    """

    precision: str

    def bound(self, expected: Any, inputs: Mapping[str, Any], evaluate: object) -> Any:
        q, k, v = (inputs[name] for name in "qkv")
        heads, keys, width = k.shape
        query_norms = np.sqrt((q * q).sum(axis=-1)).reshape(heads, -1, 1)
        largest_key_norm = np.sqrt((k * k).sum(axis=-1)).max(axis=1).reshape(heads, 1, 1)
        relative = 2.0**-24 * (64 + 4 * math.sqrt(keys) + 16 * query_norms * largest_key_norm / math.sqrt(width))
        rounding = 2.0**-10 if self.precision == "fp16" else 0.0
        bound = (relative + rounding) * abs(v).max(axis=1, keepdims=True)
        return bound.reshape(expected.shape) + rounding * abs(expected)


# ---- Values that are hard on a softmax ----


def normal(mean: float, deviation: float) -> Draw:
    return lambda random, shape: random.normal(mean, deviation, shape)


def late_rise(random: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Keys of width 64, whose last quarter scores 12 higher for a query of ones. exp(12) is just too large for FP16."""
    keys = random.normal(0, 0.05, shape)
    keys[:, -shape[1] // 4 :] += 1.5
    return keys


LATE_RISE = {"q": normal(1, 0.05), "k": late_rise}
LARGE_SCORES = {"q": normal(0, 12), "k": normal(0, 12)}  # hundreds apart, so exp overflows at every step
HIGH_SCORES = {"q": normal(6, 0.3), "k": normal(6, 0.3)}  # all in the hundreds, and near enough to share the weight
LOW_SCORES = {"q": normal(50, 1), "k": normal(-50, 0.1)}  # about -20,000, from sums that FP16 cannot hold
LARGE_SUMS = {"q": normal(0, 0.1), "v": normal(1500, 100)}  # even weights, so the sums pass 65,504

# ---- What the counts must show ----

MOST_LOCAL_BYTES = 2048


def keeps_scores_on_chip(evidence: Evidence) -> str | None:
    out_bytes = evidence.plan.arguments[0]
    stored = evidence.counts.global_store_bytes + 4 * evidence.counts.global_atomics
    if stored > 2 * out_bytes:
        return (
            f"But your kernels store {stored:,} bytes to global memory, and out has {out_bytes:,}. "
            "Keep the scores and the running sums in registers or shared memory, and store each output once."
        )
    local = max(map(int, re.findall(r"__local_depot\d+\[(\d+)\]", evidence.ptx or "")), default=0)
    if local > MOST_LOCAL_BYTES:
        return (
            f"But each thread has {local:,} bytes of arrays. That is too much for registers, so a GPU keeps them in "
            "global memory. Keep only one tile's scores at a time."
        )
    return None


def shares_tiles(evidence: Evidence) -> str | None:
    heads, length = evidence.sizes["heads"], evidence.sizes["length"]
    unshared = heads * length * (length + 1) // 2 * 2 * 64 * 4
    if (loaded := evidence.counts.global_load_bytes) > unshared // 3:
        return (
            f"But your kernel loads {loaded:,} bytes from global memory, and the limit here is {unshared // 3:,}. "
            "Let a block load each tile of k and v into shared memory once, for all its queries."
        )
    return None


def uses_tensor_cores(evidence: Evidence) -> str | None:
    heads, length, width = (evidence.sizes[name] for name in ("heads", "length", "width"))
    least = heads * length * length * width // 16**3  # no instruction of the emulator's card does more than 16^3
    if (made := evidence.counts.tensor_ops) < least:
        return f"But your kernels make {made:,} products on tensor cores, and this case takes at least {least:,}."
    return None


def streams_the_cache(evidence: Evidence) -> str | None:
    heads, length, width = (evidence.sizes[name] for name in ("heads", "length", "width"))
    cache, fetched = 2 * heads * length * width * 2, 32 * evidence.counts.global_load_sectors
    if fetched > 1.75 * cache:
        return (
            f"But your loads fetch {fetched:,} bytes of sectors, and the filled rows of k and v have {cache:,}. "
            "Load q once and each row once, and let neighbouring lanes load neighbouring parts of a row."
        )
    if (threads := max(math.prod(step.grid + step.block) for step in evidence.plan.launches)) < 128 * heads:
        return f"But {threads:,} threads for {heads} heads cannot keep memory busy. Give each head at least 128."
    return None


# ---- The exercises ----


def sequences(heads: int, length: int, width: int = 64, dtype: str = "float32") -> dict[str, Input | Output]:
    shape = heads, length, width
    return {"out": Output(shape, dtype), "q": Input(shape, dtype), "k": Input(shape, dtype), "v": Input(shape, dtype)}


def sized(heads: int | range, length: int | range, width: int | range | None = None) -> dict[str, int | range]:
    return {"heads": heads, "length": length} | ({"width": width} if width else {})


attention_unfused = KernelExercise(
    name="attention_unfused",
    arguments=sequences,
    oracle=causal,
    tolerance=WeightedAverage("fp32"),
    limits={"heads": (1, 96), "length": (1, 1024), "width": (1, 128)},
    groups={"one head": 1, "any shape": 2, "very large scores": 1},
    cases=[
        Case("one head", sized(1, 16, 16), "one head"),
        Case("one token", sized(2, 1, 64), "any shape"),
        Case("several heads of an odd length", sized(3, 37, 20), "any shape"),
        Case("heads wider than they are long", sized(2, 5, 128), "any shape"),
        Case("scores far below zero", sized(1, 20, 64), "very large scores", LOW_SCORES),
    ],
    hidden_kinds=["another head", "another shape", "scores hundreds apart"],
    mistakes=MISTAKES,
    hint="Each kernel's grid covers its own output: (length, length) for the scores, and (length, width) for out.",
)

score_bytes = Question(
    name="score_bytes", hint="Each head has a score for every pair of tokens, and a float has 4 bytes."
)


def with_gaps(random: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Scores of which some are masked, and all those of the last query."""
    scores = np.where(random.random(shape) < 0.3, -np.inf, random.standard_normal(shape))
    scores[-1] = -np.inf
    return scores


def constant(value: float) -> Draw:
    return lambda random, shape: np.full(shape, value)


SO_FAR = {"total": "positive"}
NOTHING_YET = {"largest": constant(-np.inf), "total": constant(0), "sums": constant(0)}
FAR_APART = SO_FAR | {"largest": normal(0, 3000), "scores": normal(-2000, 2000)}

take_tile = FunctionExercise(
    name="take_tile",
    arguments=lambda queries, keys, width: {
        "new_largest": Output((queries,), "float64"),
        "new_total": Output((queries,), "float64"),
        "new_sums": Output((queries, width), "float64"),
        "largest": Input((queries,), "float64"),
        "total": Input((queries,), "float64"),
        "sums": Input((queries, width), "float64"),
        "scores": Input((queries, keys), "float64"),
        "values": Input((keys, width), "float64"),
    },
    tolerance=Close(relative=1e-5, absolute=1e-5),
    limits={"queries": (1, 64), "keys": (1, 64), "width": (1, 128)},
    groups={"any tile": 3, "very large scores": 2},
    cases=[
        Case("the first tile", {"queries": 3, "keys": 4, "width": 2}, "any tile", NOTHING_YET),
        Case("a later tile", {"queries": 9, "keys": 2, "width": 5}, "any tile", SO_FAR),
        Case("masked scores", {"queries": 6, "keys": 6, "width": 6}, "any tile", SO_FAR | {"scores": with_gaps}),
        Case("scores thousands apart", {"queries": 12, "keys": 3, "width": 4}, "very large scores", FAR_APART),
    ],
    hidden_kinds=["another tile", "other scores thousands apart"],
    hint="Whatever was added up against the old largest score must shrink: the total, and the sums too.",
)

attention = KernelExercise(
    name="attention",
    arguments=sequences,
    oracle=causal,
    tolerance=WeightedAverage("fp32"),
    limits={"heads": (1, 1024), "length": (1, 4096)},
    groups={"whole tiles": 2, "any length": 3, "very large scores": 2, "shared tiles": 2},
    cases=[
        Case("one block of queries", sized(1, 64), "whole tiles"),
        Case("one token", sized(3, 1), "any length"),
        Case("one token more than a block", sized(2, 65), "any length"),
        # With the shape of the case above, so that a verdict does not blame the shape.
        Case("scores hundreds apart", sized(2, 65), "very large scores", LARGE_SCORES),
        Case("scores far below zero", sized(2, 65), "very large scores", LOW_SCORES),
        Case("a long head", sized(1, 150), "shared tiles", require=shares_tiles),
    ],
    hidden_kinds=["two blocks of queries", "another length", "scores that are all high", "another long head"],
    mistakes=MISTAKES,
    require=keeps_scores_on_chip,
    seconds=30,
    hint="Start `largest` at -INFINITY. Every thread helps to load every tile, and only its arithmetic stops early.",
)

attention_fast = KernelExercise(
    name="attention_fast",
    arguments=lambda heads, length, width: sequences(heads, length, width, "float16"),
    oracle=causal,
    tolerance=WeightedAverage("fp16"),
    limits={"heads": (1, 1024), "length": (1, 4096), "width": (64, 128)},  # the width is one or the other
    groups={"width 64": 2, "width 128": 2, "any length": 2, "very large scores and sums": 2},
    cases=[
        Case("width 64", sized(1, 256, 64), "width 64"),
        Case("width 128", sized(1, 128, 128), "width 128"),
        Case("one token", sized(2, 1, 128), "any length"),
        Case("one token more than 128", sized(2, 129, 64), "any length"),
        Case("an odd length", sized(1, 203, 128), "any length"),
        Case("scores hundreds apart", sized(1, 128, 64), "very large scores and sums", LARGE_SCORES),
        Case("scores that rise by 12 near the end", sized(1, 256, 64), "very large scores and sums", LATE_RISE),
        Case("scores far below zero", sized(1, 128, 64), "very large scores and sums", LOW_SCORES),
        Case("sums too large for FP16", sized(1, 128, 64), "very large scores and sums", LARGE_SUMS),
    ],
    hidden_kinds=["other heads of width 64", "another head of width 128", "another length", "scores that are all high"],
    mistakes=MISTAKES,
    require=lambda evidence: keeps_scores_on_chip(evidence) or uses_tensor_cores(evidence),
    timed=[Case("width 64", sized(8 * 12, 1024, 64)), Case("width 128", sized(4 * 16, 4096, 128))],
    batched=["out", "q", "k", "v"],
    operations=lambda heads, length, width: 2 * 2 * heads * length * (length + 1) // 2 * width,
    capability=(7, 5),
    seconds=60,
    hint="Fill the rows of a tile that lie past the end with zeros, and scale the scores after the product, in FP32.",
)

step_cost = Question(name="step_cost", hint="A half has 2 bytes. Each element of k and of v is in one multiply-add.")


def cached(heads: int | range, length: int | range, spare: int | range, width: int) -> dict[str, int | range]:
    return {"heads": heads, "length": length, "spare": spare, "width": width}


decode = KernelExercise(
    name="decode",
    arguments=lambda heads, length, spare, width: {
        "out": Output((heads, width), "float16"),
        "q": Input((heads, width), "float16"),
        "k": Input((heads, length + spare, width), "float16"),
        "v": Input((heads, length + spare, width), "float16"),
        "length": length,
    },
    oracle=newest,
    tolerance=WeightedAverage("fp16"),
    limits={"heads": (1, 1024), "length": (1, 4096), "spare": (0, 4096), "width": (64, 128)},
    groups={"a full cache": 2, "any length": 2, "very large scores and sums": 1, "each byte once": 2},
    cases=[
        Case("width 64", cached(2, 64, 0, 64), "a full cache"),
        Case("width 128", cached(2, 64, 0, 128), "a full cache"),
        Case("one token", cached(3, 1, 7, 64), "any length"),
        Case("a cache that is partly filled", cached(3, 37, 27, 128), "any length"),
        Case("an odd length that fills the cache", cached(2, 261, 0, 64), "any length"),
        Case("scores hundreds apart", cached(2, 600, 0, 64), "very large scores and sums", LARGE_SCORES),
        Case("scores far below zero", cached(2, 5, 3, 64), "very large scores and sums", LOW_SCORES),
        Case("sums too large for FP16", cached(1, 100, 0, 64), "very large scores and sums", LARGE_SUMS),
        Case("a long cache", cached(2, 1100, 20, 128), "each byte once", require=streams_the_cache),
    ],
    hidden_kinds=["another full cache", "another length", "scores that are all high", "another long cache"],
    mistakes={
        "attention over the whole cache, with the rows that are not filled": lambda q, k, v, length: newest(
            q, k, v, k.shape[1]
        ),
        "attention whose scores are not divided by sqrt(width)": lambda q, k, v, length: newest(
            q * q.shape[-1] ** 0.5, k, v, length
        ),
    },
    timed=[Case("width 64", cached(64 * 12, 1024, 0, 64)), Case("width 128", cached(4 * 16, 4096, 0, 128))],
    batched=["out", "q", "k", "v"],
    operations=lambda heads, length, spare, width: 2 * 2 * heads * length * width,
    hint="A team may get no key at all. Start its largest score at -1e30f, so that no step computes inf - inf.",
)


def pytorch(backend: str) -> Callable[..., object]:
    """One of the back ends of PyTorch's attention: a mark in the ranking."""

    def peer(out: object, *inputs: object) -> object:
        import torch
        from torch.nn.attention import SDPBackend, sdpa_kernel

        if torch.cuda.get_device_capability() < (8, 0):
            raise NotImplementedError("it needs compute capability 8.0")
        q, k, v = (torch.from_dlpack(array)[None] for array in inputs)
        with sdpa_kernel(getattr(SDPBackend, backend)):
            return torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)

    return peer


decode_timed = TimedExercise(name="decode-gpu", of=decode)

# The last timed exercise of the list is the one that is ranked.
ranked = TimedExercise(
    name="attention_fast-gpu",
    of=attention_fast,
    peers={"FlashAttention-2": pytorch("FLASH_ATTENTION"), "cuDNN": pytorch("CUDNN_ATTENTION")},
)

EXERCISES = [
    attention_unfused,
    score_bytes,
    take_tile,
    attention,
    attention_fast,
    step_cost,
    decode,
    decode_timed,
    ranked,
]

"""What to measure a convolution against: im2col with cuBLAS, and cuDNN. Also the stopwatch that they all share."""

import importlib.util
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from minidnn.generator import PLAIN, TEMPLATES, Product
from minidnn.layer import Layer
from minidnn.tiling import blocks_for
from warpbook import cuda
from warpbook.cuda.cublas import gemmStridedBatchedEx

RUN = 8
_COPIES = f"\n#define RUN {RUN}\n" + TEMPLATES["copies.h"]


def milliseconds(run: Callable[[], object], runtime: Any = cuda) -> float:
    """The device's time for one call, with warm caches. Short calls are queued ten at once, to hide the host's time."""
    calls = 10 if runtime.milliseconds(run, repeats=1) < 3 else 1
    return runtime.milliseconds(lambda: [run() for _ in range(calls)], repeats=5) / calls


def im2col_cublas(product: Product, c: Any, a: Any, b: Any) -> None:
    """Writes B out with the product's own load_b, and calls cuBLAS. `a` must be plain (groups, m, k) matrices."""
    groups, m, n, k = product.groups, product.m, product.n, product.k
    program = PLAIN.build(replace(product, operands=product.operands + _COPIES))
    written, sums = PLAIN.scratch((groups, k, n)), PLAIN.scratch((groups, m, n))
    program.kernel("write_out")((blocks_for(n, 256), blocks_for(k, RUN), groups), (256,), (written, b))
    gemmStridedBatchedEx("N", "N", n, m, k, 1.0, written, n, k * n, a, k, m * k, 0.0, sums, n, m * n, groups)
    program.kernel("put_away")((blocks_for(n, 256), blocks_for(m, RUN), groups), (256,), (c, sums))


def cudnn_unavailable() -> str | None:
    """Why cuDNN cannot be called here, or None if it can."""
    if importlib.util.find_spec("torch") is None:
        return "cuDNN is called through PyTorch, which is not installed. Run `warpbook install pytorch`."
    import torch

    return None if torch.cuda.is_available() else "This PyTorch cannot use the GPU. Install one built for your CUDA."


def cudnn(result: str, layer: Layer, x: Any, w: Any, dy: Any = None, tf32: bool = False) -> Callable[[], Any]:
    """A function that returns "y", "dx" or "dw" as a PyTorch tensor, by the algorithm that cuDNN finds fastest."""
    import cupy
    import torch

    x, w, dy = (None if each is None else torch.from_dlpack(cupy.asarray(each)) for each in (x, w, dy))
    how = [layer.stride] * 2, [layer.padding] * 2, [layer.dilation] * 2, False, [0, 0], layer.groups

    def run() -> Any:
        with torch.backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=tf32):
            if result == "y":
                return torch.ops.aten.convolution(x, w, None, *how)
            wanted = [result == "dx", result == "dw", False]
            return torch.ops.aten.convolution_backward(dy, x, w, None, *how, wanted)[wanted.index(True)]

    return run

"""Calls cuBLAS's GEMM on a GPU. CuPy's own wrappers refuse to while a stream captures a graph, so this uses ctypes."""

from __future__ import annotations

import ctypes
import functools
from ctypes import byref, c_float, c_longlong, c_void_p
from typing import TYPE_CHECKING, Any

import numpy as np

from warpbook.dtypes import bfloat16

if TYPE_CHECKING:
    from warpbook.cuda.cublas import Gemm

_TYPES = {np.dtype(np.float32): 0, np.dtype(np.float16): 2, np.dtype(bfloat16): 14}
_COMPUTE = {"fp32": 68, "fp16": 74, "tf32": 77}
_DEFAULT_ALGORITHM = -1


@functools.cache
def _library() -> tuple[ctypes.CDLL, Any, Any]:
    """Return cuBLAS, the function that gives this thread's handle, and the error that names a status."""
    import cupy
    from cupy_backends.cuda.libs import cublas

    # A name is also looked for in what a library is linked to, so these are the functions that CuPy calls.
    return ctypes.CDLL(cublas.__file__), cupy.cuda.device.get_cublas_handle, cublas.CUBLASError


def queue_gemm(call: Gemm, stream: int) -> str | None:
    """Queue a valid call, and return cuBLAS's status if it refuses. ctypes passes a plain integer as a C `int`."""
    library, get_handle, error = _library()
    try:
        handle = c_void_p(get_handle())
    except error as refusal:
        return str(refusal)
    shape, a, b, c = call.shape, call.a, call.b, call.c
    left, right, result = shape.a, shape.b, shape.c
    operands, results = _TYPES[a.layout.dtype], _TYPES[c.layout.dtype]
    compute = _COMPUTE["fp32" if operands else shape.compute]
    m, n, k = result.rows, result.columns, left.rows if shape.transa else left.columns
    alpha, beta = byref(c_float(shape.alpha)), byref(c_float(shape.beta))
    at_a = c_void_p(a.memory.ptr + a.offset)
    at_b = c_void_p(b.memory.ptr + b.offset)
    at_c = c_void_p(c.memory.ptr + c.offset)
    if status := library.cublasSetStream_v2(handle, c_void_p(stream)):
        return str(error(status))
    if shape.batch == 1:
        status = library.cublasGemmEx(
            handle, shape.transa, shape.transb, m, n, k,
            alpha, at_a, operands, left.leading, at_b, operands, right.leading,
            beta, at_c, results, result.leading, compute, _DEFAULT_ALGORITHM,
        )  # fmt: skip
    else:
        status = library.cublasGemmStridedBatchedEx(
            handle, shape.transa, shape.transb, m, n, k,
            alpha, at_a, operands, left.leading, c_longlong(left.stride),
            at_b, operands, right.leading, c_longlong(right.stride),
            beta, at_c, results, result.leading, c_longlong(result.stride), shape.batch, compute, _DEFAULT_ALGORITHM,
        )  # fmt: skip
    return str(error(status)) if status else None

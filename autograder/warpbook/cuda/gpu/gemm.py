"""Calls cuBLAS's GEMM on a GPU. CuPy's own wrappers refuse to while a stream captures a graph, so this uses ctypes."""

from __future__ import annotations

import ctypes
import functools
from ctypes import byref, c_float, c_longlong, c_void_p
from typing import TYPE_CHECKING, Any

import numpy as np

from warpbook.dtypes import bfloat16

if TYPE_CHECKING:
    from warpbook.cuda.cublas import Gemm, GemmShape

_TYPES = {np.dtype(np.float32): 0, np.dtype(np.float16): 2, np.dtype(bfloat16): 14}
_COMPUTE = {"fp32": 68, "fp16": 74, "tf32": 77}
_DEFAULT_ALGORITHM = -1
_MOST_REMEMBERED = 1024
# A network makes the same few calls again and again. Each entry holds its shape, so that no other gets the same id.
_remembered: dict[tuple[object, ...], tuple[GemmShape, Any, tuple[object, ...]]] = {}


@functools.cache
def _library() -> tuple[ctypes.CDLL, Any, Any]:
    """Return cuBLAS, the function that gives this thread's handle, and the error that names a status."""
    import cupy
    from cupy_backends.cuda.libs import cublas

    # A name is also looked for in what a library is linked to, so these are the functions that CuPy calls.
    return ctypes.CDLL(cublas.__file__), cupy.cuda.device.get_cublas_handle, cublas.CUBLASError


def queue_gemm(call: Gemm, stream: int) -> str | None:
    """Queue a valid call, and return cuBLAS's status if it refuses."""
    library, get_handle, error = _library()
    try:
        handle = c_void_p(get_handle())
    except error as refusal:
        return str(refusal)
    a, b, c = call.a, call.b, call.c
    addresses = a.memory.ptr + a.offset, b.memory.ptr + b.offset, c.memory.ptr + c.offset
    key = id(call.shape), a.layout, c.layout, addresses
    if not (known := _remembered.get(key)):
        if len(_remembered) >= _MOST_REMEMBERED:
            _remembered.clear()
        known = _remembered[key] = call.shape, *_in_c(library, call, *map(c_void_p, addresses))
    status = library.cublasSetStream_v2(handle, c_void_p(stream)) or known[1](handle, *known[2])
    return str(error(status)) if status else None


def _in_c(library: ctypes.CDLL, call: Gemm, a: c_void_p, b: c_void_p, c: c_void_p) -> tuple[Any, tuple[object, ...]]:
    """Return cuBLAS's function for a call, and its arguments after the handle. An integer is passed as an `int`."""
    shape = call.shape
    left, right, result = shape.a, shape.b, shape.c
    operands, results = _TYPES[call.a.layout.dtype], _TYPES[call.c.layout.dtype]
    compute = _COMPUTE["fp32" if operands else shape.compute]
    m, n, k = result.rows, result.columns, left.rows if shape.transa else left.columns
    alpha, beta = byref(c_float(shape.alpha)), byref(c_float(shape.beta))
    if shape.batch == 1:
        return library.cublasGemmEx, (
            shape.transa, shape.transb, m, n, k,
            alpha, a, operands, left.leading, b, operands, right.leading,
            beta, c, results, result.leading, compute, _DEFAULT_ALGORITHM,
        )  # fmt: skip
    return library.cublasGemmStridedBatchedEx, (
        shape.transa, shape.transb, m, n, k,
        alpha, a, operands, left.leading, c_longlong(left.stride),
        b, operands, right.leading, c_longlong(right.stride),
        beta, c, results, result.leading, c_longlong(result.stride), shape.batch, compute, _DEFAULT_ALGORITHM,
    )  # fmt: skip

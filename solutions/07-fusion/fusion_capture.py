"""What a layer really asks of the GPU. Its call is captured as a CUDA Graph, which has a node for each launch."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import cupy
import numpy as np
import pandas as pd
from cuda.bindings import driver

from warpbook import Error, cuda
from warpbook.cuda.gpu import translated

__tracebackhide__ = True  # so that a verdict points at a line of the answer
Run = Callable[..., object]
CALLS = 50  # in a row, so that the wait at the end counts for little


def nodes_so_far() -> list[str]:
    """What the current stream has captured: each kernel by its name, and anything else as "memcpy", "memset"..."""
    status, _, graph, *_ = _ask(driver.cuStreamGetCaptureInfo, cupy.cuda.get_current_stream().ptr)
    if status != driver.CUstreamCaptureStatus.CU_STREAM_CAPTURE_STATUS_ACTIVE:
        return []
    count = _ask(driver.cuGraphGetNodes, graph, 0)[1]
    return [_name(node) for node in _ask(driver.cuGraphGetNodes, graph, count)[0]] if count else []


def capture(run: Run, *arrays: Any) -> tuple[Any, list[str]]:
    """One call of `run` as a CUDA Graph, and its nodes. Call it once before, so that its kernels are loaded."""
    with _capturing_stream() as stream:
        stream.begin_capture()
        try:
            run(*arrays)
            nodes = nodes_so_far()
        finally:
            graph = stream.end_capture()
    return graph, nodes


def run_captured(run: Run, x: np.ndarray, w: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """The y that the captured work of `run(y, x, w, b)` computes, and its nodes. What it did to x, w and b shows."""
    hosts = [np.full((len(x), len(w)), np.nan, np.float32), x, w, b]
    with translated():
        # A fault would end all GPU work in this process, so there is room for any mix-up of sizes and strides.
        rooms = cupy.full((len(hosts), _aligned(max(*x.shape, len(w)) ** 2 + 1)), np.nan, np.float32)
        arrays = [room[: host.size].reshape(host.shape) for room, host in zip(rooms, hosts, strict=True)]
        for array, host in zip(arrays, hosts, strict=True):
            array.set(host)
        _and_wait(run, *arrays)
        try:
            graph, nodes = _and_wait(capture, run, *arrays)
        except Exception as error:
            raise Error(
                f"Your layer runs, but cannot be captured as a CUDA Graph ({error}). It may only queue one kernel on "
                "the current stream: no copy to or from the host, no waiting, and no product by NumPy or CuPy."
            ) from None
        if nodes:
            _and_wait(arrays[0].fill, np.nan)
            _and_wait(graph.launch)
        if not all(cupy.isnan(room[host.size :]).all() for room, host in zip(rooms, hosts, strict=True)):
            raise Error("Your layer wrote past the end of an array. Look at the sizes and strides that you gave for y.")
        for array, host in zip(arrays, hosts, strict=True):
            host[...] = array.get()
    return hosts[0], nodes


def measure(ways: Mapping[str, Run]) -> pd.DataFrame:
    """Each way's launches, and its microseconds for one call: made from Python, and replayed from a recording."""
    rows = {}
    for name, run in ways.items():
        calls = functools.partial(_repeat, run)
        from_python = cuda.milliseconds(calls, repeats=5)
        graph, nodes = capture(calls)
        replayed = cuda.milliseconds(graph.launch, repeats=5)
        rows[name] = len(nodes) // CALLS, 1000 * from_python / CALLS, 1000 * replayed / CALLS
    columns = ["launches", "from Python, µs", "GPU alone, µs"]
    return pd.DataFrame.from_dict(rows, orient="index", columns=columns).round(1)


def _repeat(run: Run) -> None:
    for _ in range(CALLS):
        run()


@functools.cache
def _capturing_stream() -> Any:
    """It is never destroyed, since cuDNN's handle remembers the last stream that it was given."""
    return cupy.cuda.Stream(non_blocking=True)


def _aligned(elements: int) -> int:
    """Each array starts on a multiple of 256 bytes, as those that CUDA allocates do."""
    return -(-elements // 64) * 64


def _and_wait(function: Callable[..., Any], *arguments: Any) -> Any:
    cupy.cuda.Device().synchronize()
    result = function(*arguments)
    cupy.cuda.Device().synchronize()
    return result


def _name(node: Any) -> str:
    (kind,) = _ask(driver.cuGraphNodeGetType, node)
    if kind != driver.CUgraphNodeType.CU_GRAPH_NODE_TYPE_KERNEL:
        return kind.name.removeprefix("CU_GRAPH_NODE_TYPE_").lower()
    (launch,) = _ask(driver.cuGraphKernelNodeGetParams, node)
    asked = (driver.cuFuncGetName, launch.func) if int(launch.func) else (driver.cuKernelGetName, launch.kern)
    return _ask(*asked)[0].decode()


def _ask(function: Callable[..., Any], *arguments: Any) -> list[Any]:
    status, *results = function(*arguments)
    if status != driver.CUresult.CUDA_SUCCESS:
        raise Error(f"{function.__name__} answers {status.name}")
    return results

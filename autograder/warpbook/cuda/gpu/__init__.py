"""An NVIDIA GPU as a device, through CuPy.

Work goes to PyTorch's current stream where that is not the default one, and otherwise to CuPy's.
"""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from warpbook.compiler import nvrtc
from warpbook.compiler.interface import Properties, Source
from warpbook.cuda import dlpack, tensors
from warpbook.cuda.devices import Device, Queue
from warpbook.cuda.gpu.gemm import queue_gemm
from warpbook.cuda.layout import Layout, bfloat16
from warpbook.errors import Error, FaultKind, KernelFault, LaunchError, MachineError

if TYPE_CHECKING:
    from warpbook.cuda.array import Array
    from warpbook.cuda.cublas import Gemm
    from warpbook.cuda.launch import Argument, Launch

try:
    import cupy
    from cupy_backends.cuda.api import driver, runtime
except ImportError as error:
    raise MachineError(
        f"CuPy is installed but does not load: {error}. Run `warpbook doctor`, or set WARPBOOK_DEVICE=emulator."
    ) from error

# The driver and the runtime give these the same numbers.
_FAULTS: dict[int, FaultKind] = {700: "out-of-bounds", 702: "timeout", 716: "misaligned"}
_FAULTS |= dict.fromkeys((710, 714, 715, 717, 718, 719), "crash")
_BAD_LAUNCH = {1, 9, 701}
_BAD_CAPTURE = range(900, 909)
_REGISTERS, _MAX_DYNAMIC_SHARED_BYTES = 4, 8  # attributes of a function
_DRIVER_ERRORS = driver.CUDADriverError, runtime.CUDARuntimeError
_REPEAT_THREADS = 256
_CUPY_HAS_BFLOAT16 = np.lib.NumpyVersion(np.__version__) >= "2.1.2"


@contextmanager
def translated() -> Iterator[None]:
    """Turn CuPy's errors into ours, which tell a kernel's fault from the machine's."""
    try:
        yield
    except cupy.cuda.memory.OutOfMemoryError as error:
        raise _full(error) from None
    except _DRIVER_ERRORS as error:
        raise _meaning(error) from None


def _full(error: MemoryError) -> Error:
    return MachineError(f"The GPU's memory is full: {error} Use a smaller batch, or free the card.")


def _meaning(error: Any) -> Error:
    if error.status in _FAULTS:
        return KernelFault(
            f"{_FAULTS[error.status]} on the GPU ({error}). A GPU does not say where: the emulator "
            "(WARPBOOK_DEVICE=emulator) names the line. If you launched it yourself, restart the notebook's kernel.",
            _FAULTS[error.status],
        )
    if error.status in _BAD_LAUNCH:
        return LaunchError(
            f"The GPU refused the launch ({error}). The block probably needs more registers or shared memory "
            "than a multiprocessor has: use fewer threads, or add __launch_bounds__."
        )
    if error.status in _BAD_CAPTURE:
        return LaunchError(
            f"This cannot be done while a stream is capturing a graph ({error}). Between begin_capture() and "
            "end_capture(), launch on that stream alone, and neither wait for the GPU nor read from it."
        )
    return MachineError(f"The GPU failed: {error}. See whether `nvidia-smi` works, and run `warpbook doctor`.")


@dataclass
class Loaded:
    module: Any
    lowered: dict[str, str]
    functions: dict[str, Any] = field(default_factory=dict)
    shared_bytes: dict[str, int] = field(default_factory=dict)  # the most that each kernel has been allowed

    def function(self, name: str) -> Any:
        if name not in self.functions:
            self.functions[name] = self.module.get_function(self.lowered[name])
        return self.functions[name]


class Gpu(Device):
    is_gpu = True

    def __init__(self, properties: Properties) -> None:
        self.properties = properties
        self._binaries: dict[Source, nvrtc.Binary] = {}
        with translated():
            runtime.free(0)  # makes the context, which loading a module needs
            self._index = runtime.getDevice()
        self._place = f"cuda:{self._index}"

    def stream(self) -> int:
        """The handle of the stream that work goes to."""
        return tensors.current_stream(self._index) or cupy.cuda.get_current_stream(self._index).ptr

    def on_stream(self) -> AbstractContextManager[object]:
        handle = tensors.current_stream(self._index)
        return _as_cupy_stream(handle) if handle else nullcontext()

    def allocate(self, nbytes: int) -> Any:
        try:
            if not tensors.current_stream(self._index):
                return cupy.cuda.alloc(nbytes)
            # The stream may be capturing. CuPy's pool would hand out again what the graph goes on using.
            storage = tensors.allocate(nbytes, self._index)
        except MemoryError as error:
            raise _full(error) from None
        except _DRIVER_ERRORS as error:
            raise _meaning(error) from None
        return self.borrow(storage.data_ptr(), nbytes, storage, self._place, "A new array")

    def native(self, array: Array) -> Any:
        layout = array.layout
        if not _CUPY_HAS_BFLOAT16 and layout.dtype == bfloat16:
            raise MachineError("On a GPU, bfloat16 arrays need NumPy 2.1.2 or later. Run `pip install -U numpy`.")
        return cupy.ndarray(layout.shape, layout.dtype, array.memory + array.offset, layout.strides)

    def adopt(self, foreign: Any, by_dlpack: bool = False) -> Any:
        if not isinstance(foreign, cupy.ndarray):
            with translated(), self.on_stream():
                foreign = cupy.from_dlpack(foreign) if by_dlpack else cupy.asarray(foreign)
        if foreign.size and foreign.data.device_id != self._index:
            raise LaunchError(f"This array is on cuda:{foreign.data.device_id}, and kernels run on {self._place}.")
        return foreign

    def borrow(self, address: int, nbytes: int, owner: object, place: str, what: str) -> Any:
        if place != self._place:
            raise LaunchError(
                f"{what} is on {place}, and kernels run on {self._place}. Move a tensor there with "
                f'.to("{self._place}"), and copy other memory with cuda.asarray().'
            )
        return cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(address, nbytes, owner, self._index), 0)

    def dlpack_device(self) -> tuple[int, int]:
        return dlpack.CUDA, self._index

    def export(self, array: Array, **request: Any) -> Any:
        with translated(), self.on_stream():
            return self.native(array).__dlpack__(**request)

    def upload(self, target: Array, host: NDArray[Any]) -> None:
        with translated(), self.on_stream():
            if not host.ndim:
                self.native(target).fill(host[()])
            elif (handle := tensors.current_stream(self._index)) and runtime.streamIsCapturing(handle):
                raise LaunchError(
                    "Values cannot be copied from the host while PyTorch captures a graph: they would be gone when "
                    "it is replayed. Copy them to the device before the capture."
                )
            elif target.contiguous and host.shape == target.shape:
                self.native(target.ravel()).set(host.ravel())
            else:
                values = self._scratch(host)
                values.set(host)
                self.native(target)[...] = values

    def download(self, array: Array) -> NDArray[Any]:
        with translated(), self.on_stream():
            host: NDArray[Any] = self.native(array).get()
        return host

    def copy(self, target: Array, source: Array) -> None:
        written, read = target.layout, source.layout
        to, start = target.memory.ptr + target.offset, source.memory.ptr + source.offset
        if not written.size:
            return
        if to + written.start < start + read.end and start + read.start < to + written.end:  # they may overlap
            with translated(), self.on_stream():
                between = self._scratch(source)
                cupy.copyto(between, self.native(source))
                cupy.copyto(self.native(target), between, casting="unsafe")
            return
        row = _repeated_bytes(written, read)
        try:
            if row == written.end:
                runtime.memcpyAsync(to, start, row, runtime.memcpyDeviceToDevice, self.stream())
            elif row and written.end < 1 << 31:
                _bind_context()
                function, blocks, table, _kept = _repeat_launch(to, start, written.end, row)
                driver.launchKernel(function, blocks, 1, 1, _REPEAT_THREADS, 1, 1, 0, self.stream(), table, 0)
            else:
                with translated(), self.on_stream():
                    cupy.copyto(self.native(target), self.native(source), casting="unsafe")
        except _DRIVER_ERRORS as error:
            raise _meaning(error) from None

    def _scratch(self, like: Array | NDArray[Any]) -> Any:
        return cupy.ndarray(like.shape, like.dtype, self.allocate(like.nbytes))

    def compile(self, source: Source) -> nvrtc.Binary:
        if source not in self._binaries:
            self._binaries[source] = nvrtc.build(source, self.properties.compute_capability)
        return self._binaries[source]

    def load(self, source: Source, filled_elsewhere: Collection[str] = ()) -> Loaded:
        binary = self.compile(source)
        with translated():
            module = cupy.cuda.function.Module()
            module.load(binary.cubin)
        return Loaded(module, binary.lowered)

    def preload(self, module: Loaded, name: str) -> None:
        with translated():
            driver.funcGetAttribute(_REGISTERS, module.function(name).ptr)

    def copy_to_symbol(self, module: Loaded, name: str, source: Array) -> None:
        with translated():
            _bind_context()
            address = module.module.get_global_var(module.lowered[name])
            runtime.memcpyAsync(address, _address(source), source.nbytes, runtime.memcpyDeviceToDevice, self.stream())

    def launch(self, module: Loaded, launch: Launch) -> None:
        with translated(), self.on_stream():
            _bind_context()
            function = module.function(launch.name)
            if launch.shared_bytes > module.shared_bytes.get(launch.name, 0):
                driver.funcSetAttribute(function.ptr, _MAX_DYNAMIC_SHARED_BYTES, launch.shared_bytes)
                module.shared_bytes[launch.name] = launch.shared_bytes
            function(launch.grid, launch.block, tuple(map(_passed, launch.arguments)), launch.shared_bytes)

    def queue(self, module: Loaded, name: str) -> Queue:
        function, stream = module.function(name), self.stream

        def queue(x: int, y: int, z: int, width: int, height: int, depth: int, shared: int, arguments: int) -> bool:
            try:
                driver.launchKernel(function.ptr, x, y, z, width, height, depth, shared, stream(), arguments, 0)
            except _DRIVER_ERRORS:
                return False  # nothing was launched. `launch` gives a new thread its context, or says what is wrong
            return True

        return queue

    def gemm(self, call: Gemm) -> None:
        try:
            refusal = queue_gemm(call, self.stream())
        except _DRIVER_ERRORS as error:
            raise _meaning(error) from None
        if refusal:
            self.synchronize()  # an earlier kernel's fault is the likelier cause
            blame = LaunchError if "INVALID_VALUE" in refusal or "NOT_SUPPORTED" in refusal else MachineError
            raise blame(f"gemmEx: cuBLAS answers {refusal}.")

    def synchronize(self) -> None:
        with translated():
            runtime.deviceSynchronize()


@dataclass(frozen=True)
class _ForeignStream:
    handle: int

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle


@functools.lru_cache(maxsize=256)
def _as_cupy_stream(handle: int) -> AbstractContextManager[object]:
    stream: AbstractContextManager[object] = cupy.cuda.Stream.from_external(_ForeignStream(handle))
    return stream


@functools.lru_cache(maxsize=1024)
def _repeated_bytes(target: Layout, source: Layout) -> int:
    """The size of the run of bytes that a copy repeats to fill its target, once or more. 0 for any other copy."""
    if not target.contiguous or target.dtype != source.dtype:
        return 0
    axes = [axis for axis in zip(target.shape, target.strides, source.strides, strict=True) if axis[0] > 1]
    while axes and axes[0][2] == 0:
        del axes[0]
    return source.end if all(written == read for _, written, read in axes) else 0


@functools.lru_cache(maxsize=1024)
def _repeat_launch(to: int, start: int, nbytes: int, row: int) -> tuple[int, int, int, object]:
    """The launch that fills memory with copies of a row, as a bias is put into a layer's output.

    Returns its function, its blocks, the address of its table of arguments, and the memory that holds them.
    """
    bits = to | start | row | 16
    word = bits & -bits  # the widest that all three are multiples of
    count = nbytes // word
    values = (ctypes.c_uint64 * 4)(to, start, count, row // word)
    table = (ctypes.c_void_p * 4)(*(ctypes.addressof(values) + 8 * index for index in range(4)))
    return _repeat_kernel(word).ptr, -(-count // _REPEAT_THREADS), ctypes.addressof(table), (values, table)


@functools.cache
def _repeat_kernel(word: int) -> Any:
    module = cupy.RawModule(code=Path(__file__).with_name("repeat.cu").read_text())
    return module.get_function(f"repeat_{word}").kernel


def _bind_context() -> None:
    """Give this thread the device's context. A new thread has none, such as the one for PyTorch's backward passes."""
    runtime.setDevice(runtime.getDevice())


def _address(array: Array) -> int:
    return int(array.memory.ptr) + array.offset


def _passed(argument: Argument) -> Any:
    if not isinstance(argument, np.generic):
        return np.uint64(0 if argument is None else _address(argument))
    # CuPy passes a one-element array by value, whatever its dtype.
    return np.array([argument]) if argument.dtype.kind == "V" else argument

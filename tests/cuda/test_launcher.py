"""A GPU's quick launch gives the driver just what the fully checked launch would, or leaves the launch to that."""

import ctypes
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from warpbook import LaunchError, cuda
from warpbook.compiler.interface import EMULATED, Parameter, Signature
from warpbook.cuda.device import Device, using
from warpbook.cuda.launch import prepare
from warpbook.cuda.launcher import Launcher


class Addresses(Device):
    """A device whose memory is only an address."""

    properties = EMULATED

    def allocate(self, nbytes):
        return SimpleNamespace(ptr=(1 << 46) + 256 * nbytes)


DEVICE = Addresses()
NUMBERS = "bool int8 uint16 int32 uint32 int64 uint64 float16 bfloat16 float32 float64".split()  # noqa: SIM905
with using(Addresses()):
    ELSEWHERE = cuda.empty(4, np.float32)
with using(DEVICE):
    ARRAYS = [view for dtype in NUMBERS for a in [cuda.empty((4, 6), dtype)] for view in (a, a[1:], a.T, a[:0])]
VALUES = [
    *ARRAYS,
    ELSEWHERE,
    None,
    np.ones(3),
    np.float32([1, 2]),
    np.array(3),
    "1",
    True,
    np.True_,
    np.void(b"12345678"),
]
VALUES += [0, 7, -1, 255, 2**31 - 1, 2**31, -(2**31) - 1, 2**63, 2**64, 0.1, 7.0, 1e39, -np.inf, np.nan, 1e-46]
VALUES += [np.int8(-3), np.int64(2**40), np.uint64(2**63), np.float16(0.1), np.float32(0.1), np.float64(0.1)]
PARAMETERS = [
    Parameter(name="p", declaration="p", pointer=pointer, dtype=dtype, nbytes=nbytes)
    for dtype in [*NUMBERS, None]
    for pointer, nbytes in ((True, 8), (False, np.dtype(dtype).itemsize), (False, 8))
]


def both_ways(parameters, grid, block, arguments, shared=0, max_threads=None):
    """What the driver would get from the quick way, and from the checked way. None where that does not launch."""
    signature, queued = Signature(name="k", parameters=tuple(parameters), max_threads=max_threads), []

    def queue(*numbers):
        table = (ctypes.c_void_p * len(parameters)).from_address(numbers[-1])
        queued.extend([*numbers[:-1], *map(ctypes.string_at, table, (each.nbytes for each in parameters))])
        return True

    launcher = Launcher(DEVICE, signature, queue)
    launcher.shared_bytes = 2048
    with using(DEVICE):
        assert launcher.launch(grid, block, arguments, shared, 1024) == bool(queued)
        try:
            launch = prepare(signature, grid, block, arguments, shared, 1024)
        except LaunchError:
            return queued or None, None
    values = (
        each if isinstance(each, np.generic) else np.uint64(0 if each is None else each.memory.ptr + each.offset)
        for each in launch.arguments
    )
    return queued or None, [*launch.grid, *launch.block, launch.shared_bytes, *(each.tobytes() for each in values)]


@pytest.mark.parametrize("pointer", [True, False])
def test_every_value_for_every_parameter(pointer):
    for parameter in (each for each in PARAMETERS if each.pointer == pointer):
        for value in VALUES:
            quick, checked = both_ways([parameter], (1,), (1,), (value,))
            assert quick == checked or (quick is None and value == 1e39), (parameter, value)


def test_arguments_of_all_sizes_keep_their_places():
    numbers = [each for each in PARAMETERS if not each.pointer and np.dtype(each.dtype).itemsize == each.nbytes]
    numbers = [each for each in numbers if each.dtype]
    wide = Parameter(name="p", declaration="p", pointer=False, dtype=None, nbytes=40)
    quick, checked = both_ways([wide, *numbers], 2, (3, 4), [np.arange(5), *range(1, len(numbers) + 1)], 16)
    assert quick and quick == checked
    assert both_ways([], 1, 1, ()) == ([1] * 6 + [0],) * 2


LENGTH = st.sampled_from([1, 1, 1, 2, 2, 32, 64, 65, 1024, 1025, 65_535, 65_536, 2**31 - 1, 2**31, 0, -1, 2.0, True])
LENGTHS = LENGTH | st.lists(LENGTH, max_size=4).map(tuple) | st.just([2]) | st.none()
SHARED = st.sampled_from([0, 0, 0, 1024, 1025, 4096, -1, 0.0, None])


@settings(max_examples=300, derandomize=True, deadline=None)
@given(LENGTHS, st.booleans(), SHARED, st.sampled_from([(), (), [], (1,), None]), st.sampled_from([None, 32]))
def test_grids_blocks_and_shared_memory(lengths, is_grid, shared, arguments, max_threads):
    grid, block = (lengths, (1,)) if is_grid else ((1,), lengths)
    quick, checked = both_ways([], grid, block, arguments, shared, max_threads)
    assert quick == checked or (quick is None and lengths == [2])


@pytest.mark.gpu
def test_later_launches_get_their_arguments_and_shared_memory():
    kernel = cuda.RawKernel(
        """
        #include <cuda_fp16.h>
        __global__ void echo(double* y, const float* x, signed char c, double d, bool b, float2 v, half h,
                             long long l, float f) {
            unsigned shared;
            asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(shared));
            double all[] = {x ? x[0] : -1.0, 1.0 * c, d, 1.0 * b, v.y, __half2float(h), 1.0 * l, f, 1.0 * shared,
                            100.0 * gridDim.x + 10 * gridDim.y + gridDim.z,
                            100.0 * blockDim.x + 10 * blockDim.y + blockDim.z};
            for (int i = 0; i < 11; i++) y[i] = all[i];
        }""",
        "echo",
    )
    y, x = cuda.empty(11), cuda.asarray(np.arange(8, dtype=np.float32))
    kernel.max_dynamic_shared_size_bytes = 60_000
    for n, shared in enumerate([0, 0, 64, 60_000, 32, 60_000]):
        numbers = -n, n / 10, n % 2, np.float32([0, n]), n / 2, n << 40, n / 4
        kernel((n + 1, 2, 3), (4, 5, n + 1), (y, x[n:] if n % 3 else None, *numbers), shared)
        wanted = [n if n % 3 else -1, -n, n / 10, n % 2, n, n / 2, n << 40, n / 4, shared, 100 * n + 123, 451 + n]
        assert y.get().tolist() == wanted
    kernel.max_dynamic_shared_size_bytes = 48 << 10
    with pytest.raises(LaunchError, match="max_dynamic_shared_size_bytes"):
        kernel(1, 1, (y, x, *numbers), 60_000)


@pytest.mark.gpu
def test_the_device_follows_its_setting_after_a_gpu_was_used(monkeypatch):
    for setting in ("gpu", "emulator", "", "emulator", "gpu"):
        monkeypatch.setenv("WARPBOOK_DEVICE", setting)
        assert cuda.on_gpu() == (setting != "emulator")


@pytest.mark.gpu
def test_the_benchmark_of_the_hosts_costs_is_right(capsys):
    import host_cost

    assert host_cost.main(["--rounds", "1"]) == 0
    assert "| A slice of rows |" in capsys.readouterr().out

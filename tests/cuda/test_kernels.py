import numpy as np
import pytest

import warpbook
from warpbook import CompileError, KernelFault, LaunchError, cuda

SOURCE = """
typedef float real;
struct Pair { int first; float second; };
__constant__ float table[4];
__global__ void scale(real* y, const real* x, real factor, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = factor * x[i];
}
extern "C" __global__ void look_up(float* y) { y[threadIdx.x] = table[threadIdx.x]; }
template <int N> __global__ void put(int* y) { *y = N; }
__global__ void wide(double* y, long long a, double b, bool c, Pair pair) { *y = a + b + c + pair.first + pair.second; }
__global__ void __launch_bounds__(64) stage(float* y, int last) {
    extern __shared__ float tile[];
    tile[last] = 5;
    *y = tile[last];
}
"""


@pytest.fixture
def module():
    return cuda.RawModule(code=SOURCE, name_expressions=("put<7>",))


def ones(n=8, dtype=np.float32):
    return cuda.ones(n, dtype)


@pytest.mark.parametrize("factor", [3, 3.0, np.float64(3), np.int64(3), np.float32(3)])
def test_scalars_are_cast_by_the_signature(device, module, factor):
    y = cuda.empty(8, np.float32)
    module.get_function("scale")((1,), (32,), (y, ones(), factor, np.int64(8)))
    assert y.get().tolist() == [3] * 8


def test_wide_scalars_and_structs(device, module):
    y, pair = cuda.empty(1), np.array((4, 0.5), "i4,f4")
    module.get_function("wide")((1,), (1,), (y, 2**40, 0.25, True, pair))
    assert y.item() == 2**40 + 5.75


def test_templates_and_symbols(device, module):
    y, values = cuda.empty(1, np.int32), cuda.empty(4, np.float32)
    module.get_function("put<7>")((1,), (1,), (y,))
    cuda.copy_to_symbol(module, "table", np.arange(4, dtype=np.float32))
    module.get_function("look_up")((1,), (4,), (values,))
    assert (y.item(), values.get().tolist()) == (7, [0, 1, 2, 3])


def test_a_slice_is_a_pointer_into_its_array(device):
    y = cuda.zeros(8, np.float32)
    cuda.RawKernel(SOURCE, "scale")((1,), (32,), (y[5:], ones(), 2, 3))
    assert y.get().tolist() == [0] * 5 + [2] * 3


def test_large_shared_memory_needs_an_opt_in(device, module):
    stage, y = module.get_function("stage"), cuda.empty(1, np.float32)
    with pytest.raises(LaunchError, match="max_dynamic_shared_size_bytes"):
        stage((1,), (1,), (y, 15_999), shared_mem=64_000)
    stage.max_dynamic_shared_size_bytes = 64_000
    stage((1,), (1,), (y, 15_999), shared_mem=64_000)
    assert y.item() == 5


@pytest.mark.parametrize(
    ("grid", "block", "says"),
    [
        ((1,), (33, 32), "1,056 threads.*1,024"),
        ((1, 65_536), (1,), "65,536 in y.*65,535"),
        ((1, 1, 70_000), (1,), "in z.*65,535"),
        ((0,), (1,), "at least 1"),
        ((8 / 4,), (1,), "integers"),
        ((1, 1, 1, 1), (1,), "three dimensions"),
        ((1,), (1, 1, 65), "limit is 64"),
    ],
)
def test_limits_are_named(module, grid, block, says):
    with pytest.raises(LaunchError, match=says):
        module.get_function("scale")(grid, block, (ones(), ones(), 1, 8))


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (lambda: (ones(), ones(), 1), "takes 4 arguments, and was given 3"),
        (lambda: (ones(), ones(8, np.float64), 1, 8), r"x`, needs float32.*float64"),
        (lambda: (ones(), ones(8, np.int64), 1, 8), r"x`, needs float32.*int64"),
        (lambda: (ones(), ones((2, 4)).T, 1, 8), r"x`, is a transposed"),
        (lambda: (ones(), np.ones(8, np.float32), 1, 8), r"x`, is a NumPy array"),
        (lambda: (ones(), 1, ones(), 8), r"x`, needs an array"),
        (lambda: (ones(), ones(), ones(), 8), r"factor`, needs a number"),
        (lambda: (ones(), ones(), 1, 8.0), r"n`, needs an integer"),
        (lambda: (ones(), ones(), 1, 2**31), r"n`, cannot hold"),
        (ones, "must be a tuple"),
    ],
)
def test_wrong_arguments_are_named(device, module, arguments, says):
    with pytest.raises(LaunchError, match=says):
        module.get_function("scale")((1,), (8,), arguments())


def test_launch_bounds_are_held(module):
    with pytest.raises(LaunchError, match="__launch_bounds__ allow 64"):
        module.get_function("stage")((1,), (128,), (ones(), 0), shared_mem=4)


@pytest.mark.parametrize(
    ("name", "array", "says"),
    [
        ("tabel", np.zeros(4, "f4"), "It has: table"),
        ("table", np.zeros(5, "f4"), "holds 16"),
        ("table", [1.0], "float64"),
    ],
)
def test_wrong_copies_to_a_symbol(module, name, array, says):
    with pytest.raises(LaunchError, match=says):
        cuda.copy_to_symbol(module, name, array)


def test_an_unknown_kernel_lists_the_known(module):
    with pytest.raises(CompileError, match=r"no kernel named 'scal'.*scale"):
        module.get_function("scal")


def test_a_compile_error_has_its_line():
    with pytest.raises(CompileError, match="oops") as caught:
        cuda.RawKernel("__global__ void k(int* y) {\n  *y = oops;\n}", "k").compile()
    assert caught.value.line == 2
    assert isinstance(caught.value, warpbook.Error)


def test_a_fault_has_its_kind_and_line(module):
    with pytest.raises(KernelFault) as caught:
        module.get_function("scale")((1,), (32,), (ones(), ones(), 1, 9))
    assert (caught.value.kind, caught.value.line) == ("out-of-bounds", 7)


def test_a_sampled_launch_says_so_once(capsys):
    kernel, n = cuda.RawKernel(SOURCE + "// its own notice", "scale"), 1 << 22
    for _ in range(2):
        kernel((n // 256,), (256,), (cuda.empty(n, np.float32), ones(n), 2, n))
    assert capsys.readouterr().err.count("only a sample") == 1


@pytest.mark.gpu
def test_cupy_arrays_convert_both_ways_without_a_copy(module):
    import cupy

    x, y = cupy.ones(8, np.float32), cuda.zeros(8, np.float32)
    module.get_function("scale")((1,), (8,), (y, x, 2, 8))
    assert cupy.asarray(y).sum() == 16
    cupy.asarray(y)[0] = 5
    cuda.asarray(x).fill(7)
    assert (float(y[0]), float(x[0])) == (5, 7)
    with pytest.raises(LaunchError, match="transposed"):
        module.get_function("scale")((1,), (8,), (y, x.reshape(2, 4).T, 2, 8))
    assert cuda.milliseconds(lambda: y.fill(0)) > 0

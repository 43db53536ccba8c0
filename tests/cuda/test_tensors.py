"""Arrays and kernels with PyTorch's tensors: shared memory, bfloat16, refusals, streams and graphs."""

import gc
import subprocess
import sys
import threading

import numpy as np
import pytest

import warpbook
from warpbook import LaunchError, cuda
from warpbook.cuda.cublas import gemmEx

torch = pytest.importorskip("torch")

MODULE = cuda.RawModule(
    code="""
    #include <cuda_bf16.h>
    __global__ void scale(float* y, const float* x, float factor, int n) {
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        if (i < n) y[i] = factor * x[i];
    }
    __global__ void mark(float* first, float* second) { first[0] = -1, second[0] = -2; }
    __global__ void scale_brain(__nv_bfloat16* y, const __nv_bfloat16* x, __nv_bfloat16 factor) {
        y[threadIdx.x] = __float2bfloat16(__bfloat162float(factor) * __bfloat162float(x[threadIdx.x]));
    }"""
)
DTYPES = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64".split()  # noqa: SIM905


@pytest.fixture(scope="module")
def scale():
    kernel = MODULE.get_function("scale")
    return lambda y, x, factor=2.0, n=None: kernel((1,), (32,), (y, x, factor, n or len(y)))


@pytest.fixture
def place(device):
    return "cuda" if device == "gpu" else "cpu"


def counting(place, n=8):
    return torch.arange(float(n), device=place)


def test_warpbook_does_not_import_pytorch():
    code = "import sys; from warpbook import cuda, observe; cuda.from_dlpack(cuda.ones(3))"
    code += "; print('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "False\n"


@pytest.mark.parametrize("dtype", DTYPES)
def test_memory_is_shared_both_ways_with_its_strides(place, dtype):
    host = (np.arange(12).reshape(3, 4) % 5).astype(dtype)
    array = cuda.asarray(host)
    tensor = torch.from_dlpack(array[1:, ::2].T)
    assert (tensor.dtype, tensor.device.type) == (getattr(torch, dtype), place)
    assert tensor.tolist() == host[1:, ::2].T.tolist()
    tensor[0, 0] = host[1, 0] = 0
    back = cuda.from_dlpack(tensor[1:])
    assert back.dtype == dtype and cuda.empty_like(tensor).dtype == dtype
    back.fill(1)
    host[1:, 2] = 1
    assert array.get().tolist() == host.tolist()


def test_shared_memory_outlives_its_first_owner(place):
    tensor = torch.from_dlpack(cuda.full(1 << 19, 3, np.float32)[5:])
    array = cuda.from_dlpack(torch.full((1 << 19,), 4.0, device=place)[5:])
    gc.collect()
    others = cuda.zeros(1 << 19, np.float32), torch.zeros(1 << 19, device=place)
    assert (tensor == 3).all() and (array.get() == 4).all() and not others[1].any()


def test_a_copy_can_be_asked_for_and_empty_arrays_cross(place):
    array = cuda.ones(3, np.float32)
    torch.from_dlpack(array.__dlpack__(copy=True)).zero_()
    assert array.get().tolist() == [1, 1, 1]
    assert torch.from_dlpack(array[:0]).shape == cuda.from_dlpack(torch.empty(0, device=place)).shape == (0,)
    assert torch.from_dlpack(array[1]).item() == cuda.from_dlpack(torch.tensor(1.0, device=place)).item() == 1
    with pytest.raises(BufferError, match="reversed"):
        torch.from_dlpack(array[::-1])


def test_a_kernel_writes_into_a_tensor(place, scale):
    for factor in (2.0, 3.0):  # a GPU's later launches take a quicker way
        y = torch.zeros(8, device=place)
        scale(y[2:6], counting(place)[3:], factor)
        assert y.tolist() == [0, 0, 3 * factor, 4 * factor, 5 * factor, 6 * factor, 0, 0]


@pytest.mark.parametrize("size", [8, 1 << 19])
def test_writes_through_an_array_and_a_tensor_of_its_part_are_both_kept(place, size):
    array = cuda.zeros(size, np.float32)
    MODULE.get_function("mark")(1, 1, (torch.from_dlpack(array[3:6]), array))
    assert array[:5].get().tolist() == [-2, 0, 0, -1, 0]


def test_the_emulator_checks_a_tensor(scale):
    with pytest.raises(warpbook.KernelFault, match=r"x\[8\]"):
        scale(torch.zeros(9), counting("cpu"))


def test_numpy_shares_memory_with_the_emulator(scale):
    host = np.arange(8, dtype=np.float32)
    array = cuda.from_dlpack(host[::-1])
    array[:2] = 0
    scale(cuda.from_dlpack(host[:2]), cuda.from_dlpack(host[2:]))
    assert host.tolist() == [4, 6, 2, 3, 4, 5, 0, 0] == np.from_dlpack(array[::-1]).tolist()
    host.flags.writeable = False
    with pytest.raises(LaunchError, match="read-only"):
        cuda.from_dlpack(host)
    with pytest.raises(LaunchError, match="list, which has no __dlpack__"):
        cuda.from_dlpack([1])


@pytest.mark.parametrize(
    ("spoil", "says"),
    [
        (lambda x: x[::2], r"strided view.*\.contiguous\(\)"),
        (lambda x: x[:1].expand(4), "strided view"),
        (lambda x: x.double(), r"needs float32, and the array holds float64.*to\(torch.float32\)"),
        (lambda x: x.to(torch.complex64), "integers, floats or booleans"),
        (lambda x: x.to(torch.float8_e5m2), "integers, floats or booleans"),
        (lambda x: x.requires_grad_(), "requires a gradient"),
        (lambda x: x.to_sparse(), "sparse"),
        (lambda x: torch.complex(x, x).conj().imag[:1], "resolve_neg"),
        (lambda x: x.to("meta"), "no memory"),
        (lambda x: (x.untyped_storage().resize_(4), x)[1], "no memory"),
    ],
)
def test_a_tensor_that_would_be_misread_is_refused(place, scale, spoil, says):
    y = torch.zeros(1, device=place)
    scale(y, counting(place))
    with pytest.raises(LaunchError, match=says):
        scale(y, spoil(counting(place)))


def test_a_tensor_under_vmap_is_refused(place, scale):
    with pytest.raises(LaunchError, match="no memory"):
        torch.vmap(lambda row: scale(row, row))(torch.ones(2, 3, device=place))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "trace", [lambda call, x: torch.compile(call, backend="eager")(x), lambda *a: torch.jit.trace(*a)]
)
def test_a_traced_launch_is_refused(scale, trace):
    def doubled(x):
        scale(y := torch.zeros_like(x), x + 1, n=3)
        return y

    with pytest.raises(LaunchError, match=r"is being traced.*torch_op"):
        trace(doubled, torch.ones(3))


def test_a_parameter_is_taken_where_no_gradient_is_recorded(place, scale):
    y = torch.zeros(3, device=place)
    with torch.no_grad():
        scale(y, torch.nn.Parameter(counting(place)))
    with torch.inference_mode():
        scale(y, y + 1)
    assert y.tolist() == [2, 6, 10]


def test_a_cpu_tensor_is_copied_as_any_host_array(device):
    tensor = torch.arange(6.0, dtype=torch.bfloat16).reshape(2, 3).requires_grad_()
    array = cuda.asarray(tensor.T)
    assert array.contiguous and array.dtype == cuda.bfloat16
    array[0] = tensor[:, 2]
    assert array.get().tolist() == [[2, 5], [1, 4], [2, 5]] and cuda.asnumpy(tensor)[0].tolist() == [0, 1, 2]


def test_bfloat16_in_a_kernel_and_in_conversions(place):
    kernel = MODULE.get_function("scale_brain")
    exact = torch.tensor([1.0, 257.0, -3e38, 1 / 3], device=place)
    x, y = cuda.from_dlpack(exact).astype(cuda.bfloat16), torch.empty(4, dtype=torch.bfloat16, device=place)
    for factor in (0.75, cuda.bfloat16(0.5), 1):
        kernel(1, 4, (y, x, factor))
        assert y.tolist() == (exact.bfloat16() * float(factor)).tolist()
    assert x.astype(np.float32).get().tolist() == x.get().tolist() == y.tolist()
    with pytest.raises(LaunchError, match=r"needs bfloat16, and the array holds float16.*cuda.bfloat16"):
        kernel(1, 4, (y, x.astype(np.float16), 1))


def test_observe_takes_tensors_and_leaves_them_alone(place):
    kernel, x = MODULE.get_function("scale_brain"), counting(place).bfloat16()
    seen = warpbook.observe(lambda y, x: kernel(1, 8, (y, x, 2)), y := torch.zeros_like(x), x)
    assert seen.counts.global_loads == 8 and seen.arrays[0].tolist() == (2 * x).tolist() and not y.any()
    with pytest.raises(LaunchError, match=r"Pass it to warpbook\.observe"):
        warpbook.observe(lambda x: kernel(1, 8, (y, x, 2)), x)


def linear(y, x, w):
    gemmEx("T", "N", len(w), len(x), x.shape[1], 1, w, w.shape[1], x, x.shape[1], 1, y, len(w))


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_cublas_takes_tensors(place, dtype):
    x, w = (counting(place, n).reshape(-1, 4).to(getattr(torch, dtype)) % 5 for n in (12, 8))
    for y in (torch.ones(3, 2, device=place), torch.ones(3, 2, dtype=x.dtype, device=place)):
        linear(y, x, w)
        assert y.tolist() == (x.float() @ w.float().T + 1).tolist()
    with pytest.raises(LaunchError, match="b is a transposed"):
        linear(y, x.T.contiguous().T, w)


@pytest.mark.gpu
def test_a_tensor_on_the_wrong_device_is_refused(scale, monkeypatch):
    with pytest.raises(LaunchError, match="is on cpu, and kernels run on cuda:0"):
        scale(counting("cuda"), counting("cpu"))
    monkeypatch.setenv("WARPBOOK_DEVICE", "emulator")
    with pytest.raises(LaunchError, match="is on cuda:0, and kernels are running on the emulator"):
        scale(counting("cuda"), counting("cpu"))


@pytest.mark.gpu
def test_cupy_shares_memory_by_dlpack():
    import cupy

    theirs = cupy.arange(6, dtype=np.float32)
    array = cuda.from_dlpack(theirs[::2])
    cupy.from_dlpack(array)[1] = 9
    assert theirs.tolist() == [0, 1, 9, 3, 4, 5] and array.get().tolist() == [0, 9, 4]


def layer(scale, y, x, w, b):
    """y = 2 (x w.T + b) in all but its first element, which is 0, by every kind of work that a device does."""
    sums = cuda.empty(y.shape, np.float32)
    sums[...] = b
    linear(sums, cuda.from_dlpack(x).astype(np.float16), cuda.from_dlpack(w).astype(np.float16))
    kept = sums.copy()
    kept[0, 0] = 0
    scale(y, kept, n=kept.size)


def operands():
    return [counting("cuda", rows * columns).reshape(rows, columns) % 5 for rows, columns in ((4, 8), (6, 8), (1, 6))]


def expected(x, w, b):
    y = 2 * (x @ w.T + b)
    y[0, 0] = 0
    return y.tolist()


@pytest.mark.gpu
def test_work_waits_for_what_is_before_it_on_pytorchs_stream(scale):
    y, (x, w, b) = torch.zeros(4, 6, device="cuda"), operands()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            torch.cuda.synchronize()
            torch.cuda._sleep(50_000_000)  # cycles. Work on any other stream would see the old values
            x += 1
            b += 1
            layer(scale, y, x, w, b)
            assert cuda.from_dlpack(y).get().tolist() == expected(x, w, b)


@pytest.mark.gpu
def test_pytorch_captures_all_kinds_of_work_in_a_graph(scale):
    y, (x, w, b) = torch.zeros(4, 6, device="cuda"), operands()
    layer(scale, y, x, w, b)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        layer(scale, y, x, w, b)
    for _ in range(2):
        x += 1
        b += 2
        bystanders = [cuda.full(24, 7, np.float32) for _ in range(8)]
        graph.replay()
        assert y.tolist() == expected(x, w, b)
        assert all((each.get() == 7).all() for each in bystanders)


@pytest.mark.gpu
def test_a_graph_cannot_hold_a_copy_from_the_host():
    y = cuda.zeros(3, np.float32)
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        y.fill(0)
        with pytest.raises(LaunchError, match="before the capture"):
            y[...] = [1, 2, 3]


@pytest.mark.gpu
def test_a_new_thread_can_launch(scale):
    y, x = cuda.zeros(8, np.float32), cuda.ones(8, np.float32)
    scale(y, x)
    mark = cuda.RawModule(code=MODULE.code).get_function("mark")
    mark.module.get_function("scale")(1, 1, (y, x, 2.0, 1))  # its module is loaded here, and it first runs there
    for call, arguments in ((scale, (y, x, 5.0)), (mark, (1, 1, (y, y[1:])))):
        thread = threading.Thread(target=call, args=arguments)
        thread.start()
        thread.join()
    assert y.get().tolist() == [-1, -2] + [5] * 6


@pytest.mark.gpu
def test_a_new_thread_can_fill_rows():
    rows, row = cuda.zeros((3, 8), np.float32), cuda.ones(8, np.float32)
    rows[:2] = row
    thread = threading.Thread(target=rows.__setitem__, args=(..., row))
    thread.start()
    thread.join()
    assert rows.get().tolist() == [[1] * 8] * 3

import subprocess

import pytest

from emulation import host, launch, y_and_x
from warpbook.compiler import nvrtc, toolchain, wheels
from warpbook.compiler.architectures import Resources
from warpbook.compiler.interface import Source
from warpbook.emulator import Module
from warpbook.emulator.compiler import describe
from warpbook.errors import CompileError, MachineError, NotEmulated

DECLARATIONS = """
#include <cuda_fp16.h>
#include <stdint.h>
typedef float real;
#define ARRAY(name) const real* __restrict__ name
constexpr int THREADS = 64;
struct Point { float x, y; };
__constant__ half table[2][3], single;
// __global__ void commented(int n) {}
#if 0
__global__ void skipped(int n) {}
#endif
__global__ void plain(real*, ARRAY(x), size_t n, const uint8_t flag, float4, void*, Point*, half2 (*)[4]);
__global__ void __launch_bounds__(2 * THREADS, 1) plain(real*, ARRAY(x), size_t n, const uint8_t flag, float4 v,
                                                        void* any, Point* points, half2 (*rows)[4]) {}
extern "C" { __global__ void unmangled(void) {} }
namespace outer::inner { static __global__ void nested(bool yes = 1 < 2) {} }
template <class V, int W = (3 > 2)> __global__ void generic(V* values, V) { __shared__ V tile[W]; }
"""


def declared(prefix=""):
    return Source(code=prefix + DECLARATIONS, name_expressions=("generic<double, 2 * 4>",))


def assert_declarations(interface):
    assert list(interface.functions) == ["plain", "unmangled", "outer::inner::nested", "generic<double, 2 * 4>"]
    plain, _, nested, generic = interface.functions.values()
    assert [(each.name, each.pointer, each.dtype, each.nbytes) for each in plain.parameters] == [
        ("", True, "float32", 8),
        ("x", True, "float32", 8),
        ("n", False, "uint64", 8),
        ("flag", False, "uint8", 1),
        ("v", False, "float32", 16),
        ("any", True, None, 8),
        ("points", True, None, 8),
        ("rows", True, "float16", 8),
    ]
    assert (plain.parameters[1].declaration, plain.parameters[1].read_only) == ("const real* __restrict__ x", True)
    assert (plain.max_threads, nested.max_threads, nested.parameters[0].declaration) == (128, None, "bool yes")
    assert [(each.name, each.dtype) for each in generic.parameters] == [("values", "float64"), ("", "float64")]
    assert {name: (each.nbytes, each.dtype) for name, each in interface.symbols.items()} == {
        "table": (12, "float16"),
        "single": (2, "float16"),
    }


def test_types_come_from_the_compiler(compiler, without_nvrtc):
    assert_declarations(describe(declared()))


def test_types_come_from_nvrtc_when_the_emulator_cannot_build_the_source(with_nvrtc):
    source = declared("__device__ float fetch(cudaTextureObject_t texture) { return tex1Dfetch<float>(texture, 0); }")
    assert_declarations(describe(source))
    with pytest.raises(NotEmulated, match="cudaTextureObject_t"):
        Module(source)


@pytest.mark.parametrize(
    ("code", "lacking"),
    [
        ('__global__ void k(int* y) { asm("bfind.u32 %0, 5;" : "=r"(*y)); }', "the PTX instruction bfind.u32"),
        ("__global__ void k(int* y) { static int calls; *y = calls++; }", "static variables inside functions"),
        ('__global__ void k(int* y) { asm("mov.u32 %0, %%clusterid.x;" : "=r"(*y)); }', "needs a newer one"),
        ("#if __CUDA_ARCH__ < 900\n#error too old\n#endif\n__global__ void k(int* y) {}", "needs a newer one"),
    ],
)
def test_what_is_not_emulated_is_named(with_nvrtc, code, lacking):
    interface = describe(Source(code=code))
    assert lacking in interface.not_emulated
    assert interface.functions["k"].parameters[0].dtype == "int32"


@pytest.fixture(params=["with_nvrtc", "without_nvrtc"])
def either_way(request):
    request.getfixturevalue(request.param)


@pytest.mark.parametrize(
    ("code", "line", "words"),
    [
        ("\ufeff__global__ void k(float* y) {\r\n  y[0] = nowhere;\r\n}", 2, "nowhere"),
        ("__global__ void k(float* y) {\n  if (y) {\n}", 1, "}|{"),
        ("\n#include <iostream>\n__global__ void k() { std::cout << 1; }", 2, "iostream"),
    ],
)
def test_error_quotes_its_line(either_way, code, line, words):
    with pytest.raises(CompileError, match=words) as raised:
        describe(Source(code=code))
    assert raised.value.line == line
    assert code.splitlines()[line - 1].strip() in str(raised.value)
    assert len(str(raised.value)) < 400


def test_errors_in_cpp_and_in_templates(compiler):
    with pytest.raises(CompileError, match="line 3") as raised:
        describe(Source(code="#include <algorithm>\nvoid f(int* x) {\n  std::fill(x, x + 1, x);\n}", language="c++"))
    assert len(str(raised.value)) < 600


def test_nvrtc_refuses_what_only_a_host_compiler_accepts(with_nvrtc):
    with pytest.raises(CompileError, match="constant") as raised:
        describe(Source(code="__global__ void k(int n) {\n  float values[n];\n}"))
    assert raised.value.line == 2


def test_wrong_name_expression(either_way):
    with pytest.raises(CompileError, match="missing"):
        describe(Source(code="__global__ void k() {}", name_expressions=("missing<1>",)))


def test_options_and_headers():
    source = Source(
        code='#include "twice"\n#include "twice"\n__global__ void k(float* y) { *y = twice(T) + N; }',
        options=("-DT=3", "-D", "N", "--use_fast_math", "-std=c++14", "-maxrregcount=32"),
        headers=(("twice", "__device__ float twice(float x) { return 2 * x; }"),),
    )
    y, _ = y_and_x()
    launch(Module(source), "k", y, block=1)
    assert host(y)[0] == 7


@pytest.mark.parametrize("language", ["cuda", "c++"])
@pytest.mark.parametrize("option", ["-o/tmp/x", "-I/etc", "@file", "-fplugin=x.so", "-DA=1\n#include <x>", "-O2 -g"])
def test_other_options_are_refused(language, option):
    with pytest.raises(CompileError, match="is not allowed"):
        describe(Source(code="", language=language, options=(option,)))


def test_a_cached_source_starts_no_process(monkeypatch):
    source = Source(code="__global__ void k() {}")
    expected = describe(source)
    monkeypatch.delattr(subprocess, "Popen")
    assert describe(source) == expected


@pytest.mark.parametrize(("variable", "value"), [("CXX", "no-such-compiler"), ("CXX", "false"), ("PATH", "")])
def test_missing_compiler_gets_the_cure(monkeypatch, variable, value):
    monkeypatch.delenv("CXX", raising=False)
    monkeypatch.setenv(variable, value)
    with pytest.raises(MachineError, match=r"apt install g\+\+.*xcode-select"):
        describe(Source(code=""))


def test_compilers_have_a_time_limit(monkeypatch, tmp_path):
    monkeypatch.setattr(toolchain, "CPU_SECONDS", 1)
    with pytest.raises(CompileError, match="stopped after 1 s"):
        toolchain.run(["sh", "-c", "while :; do :; done"], tmp_path)


@pytest.mark.parametrize(("cores", "events"), [("1", []), ("2", ["began"])])
def test_work_beside_a_compiler_needs_a_core_and_ends_if_that_fails(monkeypatch, tmp_path, cores, events):
    monkeypatch.setenv("WARPBOOK_CORES", cores)
    seen = []

    def meanwhile():
        seen.append("began")
        toolchain.run(["sleep", "600"], other)
        seen.append("ended")

    (other := tmp_path / "other").mkdir()
    assert toolchain.run(["sh", "-c", "echo wrong; exit 3"], tmp_path, meanwhile) == toolchain.Finished(3, "wrong\n")
    assert seen == events


def test_nvrtc_that_only_cuda_bindings_finds(with_nvrtc, monkeypatch, tmp_path):
    monkeypatch.setenv("WARPBOOK_CACHE", str(tmp_path))
    monkeypatch.setattr(wheels, "libraries", list)
    assert list(nvrtc.build(Source(code="__global__ void k() {}"), (8, 0)).resources) == ["k"]


def test_binary_for_a_gpu(with_nvrtc):
    binary = nvrtc.build(declared(), (9, 0))
    assert binary.cubin.startswith(b"\x7fELF")
    assert ".target sm_90" in binary.ptx
    assert (binary.lowered["unmangled"], binary.lowered["table"]) == ("unmangled", "table")
    assert f".entry {binary.lowered['generic<double, 2 * 4>']}(" in binary.ptx
    assert binary.resources["plain"].registers > 0


@pytest.mark.parametrize(
    ("registers", "threads", "shared", "blocks", "limit"),
    [
        (32, 256, 0, 8, "threads"),
        (16, 32, 0, 32, "blocks"),
        (65, 256, 0, 3, "registers"),
        (32, 128, 48 << 10, 4, "shared memory"),
    ],
)
def test_occupancy(registers, threads, shared, blocks, limit):
    used = Resources(registers=registers, spill_bytes=0, stack_bytes=0, shared_bytes=0, compute_capability=(9, 0))
    occupancy = used.occupancy(threads, shared)
    assert (occupancy.blocks, occupancy.limited_by, occupancy.fraction) == (blocks, limit, blocks * threads / 2048)


def test_the_advice_on_lambdas_leads_to_one_that_compiles(with_nvrtc):
    def build(head):
        nvrtc.build(Source(code=f"__global__ void k(float* y) {{ y[0] = {head} {{ return 2 * v; }}(y[1]); }}"), (7, 5))

    with pytest.raises(CompileError, match="Remove __device__ from the lambda"):
        build("[] __device__ (auto v)")
    with pytest.raises(CompileError, match="parameters need types"):
        build("[](auto v)")
    build("[](float v)")

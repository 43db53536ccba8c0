"""GCC passes over a precompiled header that does not fit, in silence, and then only takes longer."""

import re
import sys
import uuid

import pytest

from warpbook.compiler import cache, toolchain
from warpbook.compiler.interface import Source
from warpbook.compiler.preprocess import EMULATOR_HEADERS
from warpbook.emulator import build
from warpbook.emulator.compiler import describe
from warpbook.programs import build as programs
from warpbook.programs.sources import INCLUDE, of_cell

KERNEL = "__global__ void k(int* y) { __shared__ int a[4]; a[threadIdx.x] = 1 << y[0]; atomicAdd(y, a[0]); }\n"
PROGRAM = f"#include <vector>\n{KERNEL}int main() {{ k<<<1, 4>>>(std::vector<int>(1).data()); }}\n"
BUILDS = {
    "device.h": lambda mark, *options: describe(Source(code=f"{KERNEL}// {mark}", options=options)),
    "program.h": lambda mark, *options: programs.build(of_cell(Source(code=f"{PROGRAM}int {mark};", options=options))),
}


def comparable(assembly):
    """Without the debugger's strings, which are in no order, and the folders, since installs share the cache."""
    return re.sub(r'"/[^"\n]*/', '"', assembly.partition(".section\t.debug_str")[0])


@pytest.fixture
def compiles(monkeypatch):
    """For each source that is compiled: the first header that GCC read, and its code with and without that help."""
    compiler, run, found = toolchain.find_compiler(), build.run_compiler, []
    if compiler.kind != "gcc" or compiler.major < 12 or sys.platform != "linux":
        pytest.skip("needs GCC 12 or newer, on Linux")

    def both_ways(listing, folder, *arguments):
        if "-S" not in arguments:
            return run(listing, folder, *arguments)
        run(listing, folder, "-iquote", str(EMULATOR_HEADERS), "-iquote", str(INCLUDE), *arguments)
        plain = (folder / arguments[-1]).read_text()
        log = run(listing, folder, "-H", *arguments)
        found.append((log.partition("\n")[0], (folder / arguments[-1]).read_text(), plain))
        return log

    monkeypatch.setattr(build, "run_compiler", both_ways)
    return found


@pytest.mark.parametrize("header", BUILDS)
def test_the_header_is_taken_and_changes_no_code(header, compiles):
    BUILDS[header](f"new{uuid.uuid4().hex}")
    ((first, code, plain),) = compiles
    assert first.startswith("! ") and first.endswith(f"{header}.gch")
    assert comparable(code) == comparable(plain)


@pytest.mark.parametrize("header", BUILDS)
def test_other_flags_get_the_header_itself(header, compiles):
    BUILDS[header](f"new{uuid.uuid4().hex}", "-std=c++20")
    ((first, _, _),) = compiles
    assert first.startswith(". ") and first.endswith(header)


def test_a_folder_is_not_mistaken_for_march_native(compiles, tmp_path, monkeypatch):
    build.prepare()
    (moved := tmp_path / "alternative").mkdir()
    (moved / "runtime").symlink_to(cache.folder("runtime").resolve())
    monkeypatch.setenv("WARPBOOK_CACHE", str(moved))
    BUILDS["device.h"]("")
    assert compiles[0][0].startswith(f"! {moved}")

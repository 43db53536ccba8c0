"""Builds a source into programs that run one launch: a checked one, and the others when they are first needed."""

import contextlib
import json
import platform
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from warpbook.compiler import cache, diagnostics, toolchain
from warpbook.compiler.cache import runtime_version
from warpbook.compiler.interface import Source
from warpbook.compiler.listing import HEADERS, Listing, list_source
from warpbook.compiler.options import STANDARD, read_options
from warpbook.compiler.parser import Tokens
from warpbook.compiler.preprocess import EMULATOR_HEADERS, Unit, read_unit
from warpbook.compiler.toolchain import Compiler
from warpbook.emulator.translate import arithmetic, assembly, checks, rewrite, steps, variables
from warpbook.emulator.translate.edits import Edits
from warpbook.errors import CompileError

CHECKED, FAST, STEPPED = "checked", "fast", "stepped"
T = TypeVar("T")

_RUNTIME = Path(__file__).parent / "runtime"
_INCLUDES = ("-iquote", str(EMULATOR_HEADERS), "-iquote", str(HEADERS))
_COMMON_FLAGS = ("-g1", "-fPIE", "-fno-finite-loops", "-fno-stack-protector", "-U_FORTIFY_SOURCE")
_NO_LIBRARY = ("-nostdinc", "-undef", "-fno-exceptions", "-fno-rtti", "-fno-threadsafe-statics")
_CUDA_FLAGS = (
    "-fno-math-errno",
    *("-fsigned-char", "-fwrapv", "-Wno-narrowing"),  # as NVRTC has them
    "-fno-strict-aliasing",  # CUDA code often reads one type as another
    "-ffp-contract=off",  # the same rounding on x86-64 and arm64, checked or not
)
_DEVICE_HEADER = EMULATOR_HEADERS / "device.h"
_DEVICE_FLAGS = [STANDARD, *_NO_LIBRARY, "-O2"]
_CPP_WARNINGS = ("-Werror=return-type", "-Wuninitialized", "-Wunused-value")  # the last for x[i, k]


def prepare() -> None:
    """Build the runtime and the header, for processes that cannot write to their section of the cache."""
    for name in ("device", "host"):
        _runtime(name)
    precompiled(_DEVICE_HEADER, _DEVICE_FLAGS)


def runtime_flags() -> list[str]:
    flags = ["-std=c++17", "-O2", "-fPIE", "-w", "-ffp-contract=off", "-fno-strict-aliasing", *_INCLUDES]
    return [*flags, "-iquote", str(_RUNTIME), "-fcf-protection=none"]  # a shadow stack cannot follow a fiber


def _runtime(name: str) -> Path:
    flags = runtime_flags()
    flags += ["-fno-exceptions", "-fno-rtti", "-fno-threadsafe-statics"] * (name == "device")
    step = [*flags, "-c", str(_RUNTIME / f"{name}.cpp"), "-o", "runtime.o"]
    failure = toolchain.cannot_build("the emulator")
    return toolchain.build((name, runtime_version()), [step], failure, section="runtime") / "runtime.o"


def precompiled(header: Path, flags: list[str]) -> list[str]:
    """Precompile the header that checked CUDA code starts with, and return the flags that make the compiler find it.

    `flags` must be the source's own, since GCC does not notice every difference. Before version 12 it stops with an
    error if it cannot load the file at one fixed address.
    """
    compiler = toolchain.find_compiler()
    if compiler.kind != "gcc" or compiler.major < 12 or sys.platform != "linux":
        return []
    step = [*_all_flags(CHECKED, flags, is_cuda=True), "-x", "c++-header", str(header), "-o", f"{header.name}.gch"]
    key = ([flag for flag in step if "/" not in flag], cache.headers_version())  # a sandbox may have other paths
    failure = toolchain.cannot_build("the emulator")
    return ["-iquote", str(toolchain.build(key, [step], failure, section="runtime").absolute())]


def build_cuda(unit: Unit, folder: Path) -> bool:
    """Build the checked program, and return whether the source can also be optimised.

    It cannot if a function may end without its return, which a GPU allows.
    """

    def attempt(passes: list[rewrite.Pass]) -> bool:
        for name, chosen in ((CHECKED, passes), (FAST, [each for each in passes if changes_results(each)])):
            (folder / f"{name}.cpp").write_text(rewrite.translate(unit, chosen) + _entry_table(unit), encoding="utf-8")
        (folder / "passes").write_text(" ".join(each.__name__ for each in passes))
        return "-Wreturn-type" not in _build(unit.source, folder, CHECKED)

    return with_fitting_passes(attempt)


def with_fitting_passes(attempt: Callable[[list[rewrite.Pass]], T]) -> T:
    """Call `attempt` with the checked build's passes, and then with fewer for as long as it raises CompileError."""
    passes = _passes()
    with contextlib.suppress(CompileError):
        return attempt(passes)
    # Either the source does not compile, or a pass does not fit it: a goto cannot jump past a watch, say.
    attempt([])
    for left_out in passes:
        with contextlib.suppress(CompileError):
            return attempt([each for each in passes if each is not left_out])
    return attempt([])


def checks_left_out(unit: Unit, folder: Path) -> str:
    """Say what the checked program in a folder cannot see, because a pass did not fit its source."""
    sees = {
        checks.watch: "overruns of local arrays",
        variables.mark_unset: "variables that are read before they are set",
        checks.expose_arguments: "structs that are passed straight from memory",
        checks.expose_results: "structs that are returned straight into memory",
    }
    kept = (folder / "passes").read_text().split()
    unseen = [sees[each] for each in _passes() if each in sees and each.__name__ not in kept]
    if not unseen:
        return ""
    why = ", because of a goto. Use break, continue or return in its place" * ("goto" in unit.tokens.texts)
    return f"this source is not checked for {', or for '.join(unseen)}{why}."


def _passes() -> list[rewrite.Pass]:
    passes: list[rewrite.Pass] = [checks.watch, variables.mark_unset, arithmetic.clamp, arithmetic.saturate]
    if toolchain.find_compiler().kind == "gcc":
        passes += [checks.expose_arguments, checks.expose_results]
    else:
        passes.append(variables.expose_members)
    return passes


def changes_results(edit: rewrite.Pass) -> bool:
    """Whether the optimised build needs a pass too. A compiler's own filling of unset variables optimises better."""
    if edit is variables.mark_unset:
        return not _fills_unset(toolchain.find_compiler())
    return edit in (arithmetic.clamp, arithmetic.saturate)


def _fills_unset(compiler: Compiler) -> bool:
    return compiler.kind == "clang" or compiler.major >= 12


def build_cpp(unit: Unit, folder: Path) -> tuple[str, ...]:
    """Build the checked program of a C++ source, and return the compiler's warnings."""
    text = f'#include "entry.h"\n#define main source_main\n{unit.listing.main_file()}{_entry_table(unit)}'
    for name in (CHECKED, FAST):
        (folder / f"{name}.cpp").write_text(text, encoding="utf-8")
    return diagnostics.warnings(_build(unit.source, folder, CHECKED), unit.listing)


def check_syntax(source: Source, folder: Path) -> None:
    """Raise the compiler's own error for C++ that `read_unit` wrote to the folder and could not parse."""
    options = read_options(source)
    _run(source, folder, options.standard, *options.macros, *options.others, "-Iuser", "-fsyntax-only", "main.cpp")


def fast_program(source: Source, checked_folder: Path) -> Path:
    def fill(folder: Path) -> None:
        shutil.copy(checked_folder / f"{FAST}.cpp", folder)
        if (checked_folder / "user").is_dir():
            (folder / "user").symlink_to(checked_folder.absolute() / "user")
        _build(source, folder, FAST)

    machine = platform.node() if any("native" in option for option in source.options) else None
    return cache.cached("kernels", (FAST, checked_folder.name, machine), fill) / FAST


def stepped_program(source: Source, checked_folder: Path) -> tuple[Path, dict[int, steps.Statement]]:
    """Build the checked program with marks that let it follow one thread, and return it with its statements."""

    def fill(folder: Path) -> None:
        def mark(tokens: Tokens, edits: Edits) -> None:
            (folder / "statements.json").write_text(json.dumps(steps.mark(tokens, edits)))

        unit, fitting = read_unit(source, folder), (checked_folder / "passes").read_text().split()
        text = rewrite.translate(unit, [*(each for each in _passes() if each.__name__ in fitting), mark])
        (folder / f"{STEPPED}.cpp").write_text(text + _entry_table(unit), encoding="utf-8")
        _build(source, folder, STEPPED)

    folder = cache.cached("kernels", (STEPPED, checked_folder.name), fill)
    table = json.loads((folder / "statements.json").read_text())
    return folder / STEPPED, {int(place): steps.Statement(*fields) for place, fields in table.items()}


def entry_rows(unit: Unit) -> str:
    """The rows of a table of emu::Entry, for the end of the source."""
    # Only the text of a plain function outside any namespace means the same here, at the end of the source.
    plain = {each.name: each for each in unit.outline.functions if not each.is_template and "::" not in each.name}
    rows = ""
    for name in unit.entries:
        if function := plain.get(name):
            prototype = f"void({', '.join(declaration for _, declaration in function.parameters)})"
            rows += f"::emu::entry<::emu::Overload<{prototype}>::of(::{name})>({function.max_threads or 0}),\n"
        else:
            rows += f"::emu::entry<{name}>(),\n"
    return rows


def _entry_table(unit: Unit) -> str:
    table = f"static constexpr ::emu::Entry emu_entries[] = {{\n{entry_rows(unit)}{{}}}};\n"
    return f'#line 1 "{diagnostics.NAMES_FILE}"\n{table}const ::emu::Entry* const emu::entries = emu_entries;\n'


def _instrumentation(compiler: Compiler, is_cuda: bool) -> list[str]:
    checks = "thread,integer-divide-by-zero" + ",alignment,float-cast-overflow" * is_cuda
    if compiler.kind == "gcc":
        return [f"-fsanitize={checks}", "--param=tsan-distinguish-volatile=1"]
    # Without the first, `x[i] += 1` would hide its load.
    llvm = ["-mllvm", "-tsan-instrument-read-before-write", "-mllvm", "-tsan-distinguish-volatile"]
    return [f"-fsanitize={checks}", *llvm]


def _build(source: Source, folder: Path, name: str) -> str:
    """Compile NAME.cpp to the program NAME, and return the compiler's log."""
    options, is_cuda = read_options(source), source.language == "cuda"
    runtime = _runtime("device" if is_cuda else "host")
    flags = [options.standard]
    if is_cuda:
        flags += [*_NO_LIBRARY, "-O2"]
        libraries = ["-nodefaultlibs", "-lm", "-lc", *["-lgcc"] * (sys.platform != "darwin")]  # links sooner
    else:
        flags += [*_CPP_WARNINGS, "-Iuser", "-O3", *options.macros, *options.others]
        libraries = ["-pthread", *(option for option in options.others if option == "-fopenmp")]
    found_first = precompiled(_DEVICE_HEADER, flags) if name != FAST and flags == _DEVICE_FLAGS else []
    log = write_assembly(list_source(source), folder, name, [*found_first, *flags], is_cuda)
    _run(source, folder, f"{name}.s", str(runtime), *libraries, "-o", name)  # no -fsanitize here, so no libtsan
    (folder / f"{name}.s").unlink()
    return log


def _all_flags(name: str, flags: list[str], is_cuda: bool) -> list[str]:
    compiler = toolchain.find_compiler()
    flags = [*_COMMON_FLAGS, *_CUDA_FLAGS * is_cuda, *flags, *_INCLUDES]
    if is_cuda and _fills_unset(compiler):
        flags.append("-ftrivial-auto-var-init=pattern")  # a sum that was never set to 0 is wrong, checked or not
    if is_cuda and compiler.kind == "clang":
        flags += ["-fno-strict-float-cast-overflow", "-fno-strict-return"]  # as a GPU does
    if is_cuda and compiler.kind == "gcc" and compiler.major >= 13:
        flags.append("-fno-unreachable-traps")
    if name != FAST:
        flags = [flag for flag in flags if not (flag.startswith("-m") and "native" in flag)]
        flags += ["-O0", "-DEMU_CHECKED"]  # optimising would merge or remove accesses
        flags += _instrumentation(compiler, is_cuda)
    return flags


def write_assembly(listing: Listing, folder: Path, name: str, flags: list[str], is_cuda: bool) -> str:
    """Compile NAME.cpp to NAME.s, with its table of lines, and return the compiler's log."""
    compiler, flags = toolchain.find_compiler(), _all_flags(name, flags, is_cuda)
    listed = folder / f"{name}.s"
    if name != FAST and is_cuda and compiler.kind == "clang":
        llvm, unoptimised = folder / "code.ll", ("-emit-llvm", "-Xclang", "-disable-llvm-passes")
        log = run_compiler(listing, folder, *flags, "-S", *unoptimised, f"{name}.cpp", "-o", llvm.name)
        llvm.write_text(assembly.hook_typed_copies(llvm.read_text(encoding="latin-1")), encoding="latin-1")
        instrumentation = _instrumentation(compiler, is_cuda)
        run_compiler(listing, folder, "-w", "-O0", "-fPIE", *instrumentation, "-S", llvm.name, "-o", listed.name)
        llvm.unlink()
    else:
        log = run_compiler(listing, folder, *flags, "-S", f"{name}.cpp", "-o", listed.name)
    text = assembly.add_line_table(listed.read_text(encoding="latin-1"))
    if name != FAST:
        text = assembly.hook_memory_calls(assembly.unhook_static_reads(text) if is_cuda else text)
    listed.write_text(text, encoding="latin-1")
    return log


def _run(source: Source, folder: Path, *arguments: str) -> str:
    return run_compiler(list_source(source), folder, *arguments)


def run_compiler(listing: Listing, folder: Path, *arguments: str) -> str:
    compiler = toolchain.find_compiler()
    finished = toolchain.run([*compiler.command, *arguments], folder)
    if finished.status:
        raise diagnostics.compile_error(finished.log, listing)
    return finished.log

"""Builds a whole program for the emulator."""

import contextlib
import functools
import hashlib
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from warpbook.compiler import cache, diagnostics, nvrtc, toolchain
from warpbook.compiler.listing import Listing
from warpbook.compiler.options import STANDARD
from warpbook.compiler.parser import SPACES
from warpbook.emulator import build as emulator
from warpbook.emulator.translate import rewrite
from warpbook.errors import CompileError, Error
from warpbook.programs import optimised, translate, vetting
from warpbook.programs.sources import INCLUDE, Expanded, Sources, lacks, preprocess
from warpbook.programs.translate import Parsed

_PACKAGE = Path(__file__).parent
_ALLOCATOR = re.compile(r"^(\s*(?:callq?|bl)\s+_?)(malloc|calloc|realloc|free)\b(?![.$])", re.MULTILINE)
_GROUP = re.compile(r'^(\s*\.section\s+[^,\n]+,"\w*)G(\w*",[@%]\w+),[^,\n]+,comdat', re.MULTILINE)
_CUDA_NAME = re.compile(r"(cuda|cu|cublas|nvtx)[A-Z]\w+|CU[a-z]\w+|CUBLAS_\w+|(tex|surf)[123C]\w+|__\w+")
_REFUSED = re.compile(  # by static_assert
    "cooperative groups' tiles of more than a warp|wmma on integers or doubles|cuda::barrier beyond one block"
)
_LIBRARIES = re.compile(r"-l(cublas|cuda|nvToolsExt)")  # what a program uses of them is in our runtime, or is named


@dataclass(frozen=True)
class Executable:
    path: Path
    listing: Listing
    unchecked_lines: frozenset[int]  # of the calls whose results are thrown away
    optimise: Callable[[], Path | None]  # builds the library of optimised.py, if the program allows one


@functools.cache
def _version(*patterns: str) -> str:
    paths = sorted(path for pattern in patterns for path in _PACKAGE.glob(pattern))
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in paths)).hexdigest()[:16]


def prepare() -> Path:
    """Build the runtime and the precompiled header, or find them in the cache. Returns the runtime."""
    _precompiled()
    step = [*emulator.runtime_flags(), "-iquote", str(INCLUDE), "-c", str(_PACKAGE / "runtime" / "program.cpp")]
    key = ("program", cache.runtime_version(), _version("runtime/*.*", "include/*_api.h"))
    failure = toolchain.cannot_build("the emulator")
    return toolchain.build(key, [[*step, "-o", "runtime.o"]], failure, section="runtime").absolute() / "runtime.o"


def _flags(standard: str, openmp: bool, optimise: bool) -> list[str]:
    flags = [standard, "-iquote", str(INCLUDE), *["-fopenmp"] * openmp]
    flags += optimised.flags() if optimise else ["-w"]
    return flags + ["-fno-gnu-unique"] * (toolchain.find_compiler().kind == "gcc")


def _usual_flags() -> list[str]:
    return _flags(STANDARD, openmp=False, optimise=False)


def _precompiled() -> list[str]:
    return emulator.precompiled(INCLUDE / "program.h", _usual_flags())


def build(sources: Sources) -> Executable:
    """Build a program, or find it in the cache. Raises CompileError or NotEmulated."""
    return build_expanded(sources, *preprocess(sources))


def build_expanded(
    sources: Sources, expanded: list[Expanded], listing: Listing, ending: Callable[[Parsed], str] | None = None
) -> Executable:
    """Like `build`, for sources that are preprocessed. `ending` writes more C++ for the end of the first."""

    def fill(folder: Path) -> None:
        units = [translate.parse(each, listing) for each in expanded]
        listed = [
            _compile(sources, unit, ending(unit) if ending and not index else "", folder, index)
            for index, unit in enumerate(units)
        ]
        for unit in units:
            vetting.vet(unit, sources.standard)
        libraries = [option for option in sources.linker if not _LIBRARIES.fullmatch(option)]
        options = [*map(str, listed), str(prepare()), *libraries, "-pthread", *optimised.LINKING]
        options += ["-fopenmp"] * sources.openmp
        try:
            emulator.run_compiler(listing, folder, *options, "-o", "program")
        except CompileError as error:
            if re.match("_?main is declared", str(error)):
                raise CompileError("The program has no main function.") from None
            raise
        for path in listed:
            path.unlink()
        lines = [line for unit in units for line in translate.unchecked_lines(unit.unit.tokens)]
        (folder / "unchecked.json").write_text(json.dumps(lines))

    def fill_optimised(folder: Path) -> None:
        units = [translate.parse(each, listing) for each in expanded]
        if all(map(optimised.suits, units)):
            with contextlib.suppress(CompileError):
                listed = [_compile(sources, unit, "", folder, index, True) for index, unit in enumerate(units)]
                emulator.run_compiler(listing, folder, *optimised.link(listed))
        for path in folder.glob("*/*.s"):
            path.unlink()

    def optimise() -> Path | None:
        library = cache.cached("kernels", ("optimised", key), fill_optimised).absolute() / optimised.LIBRARY
        return library if library.exists() else None

    versions = cache.code_version(), _version("*.py", "runtime/*.*", "include/*.h"), toolchain.find_compiler()
    key = ("program", versions, expanded, sources.standard, sources.linker, sources.openmp, bool(ending))
    folder = cache.cached("kernels", key, fill).absolute()
    unchecked = frozenset(json.loads((folder / "unchecked.json").read_text()))
    return Executable(folder / "program", listing, unchecked, optimise)


def _compile(sources: Sources, parsed: Parsed, ending: str, parent: Path, index: int, optimise: bool = False) -> Path:
    """Compile one source to assembly, and return that file."""
    translate.require_emulated(parsed)
    folder, name = parent.absolute() / str(index), emulator.FAST if optimise else emulator.CHECKED
    folder.mkdir()
    listing = parsed.unit.listing
    flags = _flags(sources.standard, sources.openmp, optimise)
    if flags == _usual_flags():
        flags = [*_precompiled(), *flags]
    source, listed = folder / f"{name}.cpp", folder / f"{name}.s"

    def attempt(passes: list[rewrite.Pass]) -> None:
        source.write_text(translate.translate(parsed, passes) + ending, encoding="utf-8", errors="surrogateescape")
        emulator.write_assembly(listing, folder, name, flags, is_cuda=True)

    try:
        emulator.with_fitting_passes(lambda passes: attempt(optimised.passes_of(passes) if optimise else passes))
    except CompileError as error:
        raise (error if optimise else _explained(parsed, error)) from None
    text = listed.read_text(encoding="latin-1")
    text = re.sub(r"^\.globl emu_line_\w+\n", "", text, flags=re.MULTILINE).replace("emu_line_row", "emu_unit_row")
    if len(sources.files) > 1:  # the linker must drop no copy of an inline function, since a table of lines names each
        text = _GROUP.sub(r"\1\2", text)
    text = optimised.with_symbols(optimised.prepared(text) if optimise else text, index)
    listed.write_text(_ALLOCATOR.sub(r"\1emu_\2", text), encoding="latin-1")
    return listed


def _explained(parsed: Parsed, error: CompileError) -> Error:
    """Blame the emulator if the compiler stopped at a name that CUDA has and our headers lack."""
    tokens, ours = parsed.unit.tokens, translate.header_words()
    if refused := _REFUSED.search(str(error)):
        return lacks(parsed.unit.listing, [(error.line or 0, refused[0])])
    named = set(re.findall(r"'(?:\w+::)*(\w+)'", str(error)))
    unknown = [
        (line, text)
        for line, text in zip(tokens.lines, tokens.texts, strict=True)
        if text not in ours and (_CUDA_NAME.fullmatch(text) or text in named) and text not in SPACES
    ]
    if not named & {text for _, text in unknown}:
        return error
    folders = nvrtc.installation()  # without the toolkit's headers, a misspelt name looks like one that we lack
    real = _declared_in(*map(Path, folders)) if folders else None
    lacking = [
        (line, text)
        for line, text in unknown
        if (text in named or not text.startswith("__"))
        and (_CUDA_NAME.fullmatch(text) if real is None or text.startswith(("cublas", "CUBLAS")) else text in real)
    ]
    return lacks(parsed.unit.listing, lacking) if named & {text for _, text in lacking} else error


def _declared_in(*folders: Path) -> set[str]:
    """The names in the toolkit's headers that look like CUDA's, or that are device functions."""
    found: set[str] = set()
    for path in (path for folder in folders for pattern in ("*.h", "crt/*.h") for path in folder.glob(pattern)):
        text = path.read_text(errors="replace")
        found.update(re.findall(r"\b(?:cuda[A-Z]|cu[A-Z]|CU[a-z]|__)\w+", text))
        found.update(re.findall(r"^(?:extern|static|__device__|_CG_).*?\b(\w+) ?\(", text, re.MULTILINE))
    return found


def entry_table(parsed: Parsed) -> str:
    """A main that calls one of the source's functions: see caller.h."""
    rows = emulator.entry_rows(parsed.host_unit)
    return (
        f'#include "caller.h"\n#line 1 "{diagnostics.NAMES_FILE}"\n'
        f"static constexpr ::emu::Entry emu_functions[] = {{\n{rows}{{}}}};\n"
        "int main(int count, char** words) { return ::emu::call_function(emu_functions, count, words); }\n"
    )

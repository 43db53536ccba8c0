"""A program's files and options, and their tokens after preprocessing."""

import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from warpbook.compiler import cache, diagnostics, toolchain
from warpbook.compiler.interface import Source
from warpbook.compiler.listing import (
    FILE,
    MAX_CHARACTERS,
    MAX_HEADERS,
    STRIDE,
    Listing,
    included_names,
    list_source,
    plain,
)
from warpbook.compiler.options import STANDARD, read_options
from warpbook.compiler.preprocess import MAX_BYTES
from warpbook.emulator.translate import rewrite
from warpbook.errors import CompileError, NotEmulated, UsageError

INCLUDE = Path(__file__).parent / "include"
SUFFIXES = (".cu", ".cpp", ".cc", ".cxx")

# For each of the toolkit's headers that the emulator has: the header of ours that it needs besides program.h.
TOOLKIT_HEADERS = (
    dict.fromkeys(
        (
            *("cuda.h", "cuda_runtime.h", "cuda_runtime_api.h", "device_launch_parameters.h", "cuda_profiler_api.h"),
            *("driver_types.h", "builtin_types.h", "device_functions.h", "math_functions.h", "host_defines.h"),
            *("cuda_texture_types.h", "texture_types.h", "surface_types.h", "channel_descriptor.h"),
        ),
        "program.h",
    )
    | rewrite.HEADERS
    | {"cublas_v2.h": "blas.h", "cuda/barrier": "barrier.h"}
)
_MACROS = {"cuda.h": "#define CUDA_VERSION 13000\n", "cublas_v2.h": "#define CUBLAS_API_H_\n"}  # that programs test
_TOOLKIT = re.compile(r"cu[a-zA-Z_]\w*\.h\w*|(thrust|cub|cuda|cooperative_groups|nvtx3|crt)/.*|(nv|npp|nccl)\w*\.h")

_SEPARATE = ("-I", "-D", "-U", "-L", "-l", "-Xcompiler", "-arch", "-std", "-gencode")
_IGNORED = re.compile(r"-O[0-3]|-g|-w|-m64|-lineinfo|-Wall|-Wextra|-pthread|-(arch|gencode)=.*|-l(cudart|m|pthread)")
_FOR_NVCC = re.compile(r"--?(use_fast_math|(expt-)?(extended-lambda|relaxed-constexpr)|maxrregcount=\d+|fmad=\w+)|-G")
_LOOKS_LIKE_AN_OPTION = re.compile(r"-[DI].+|-(arch|std)=.+|-lcu\w+|-Xcompiler.*|--?use_fast_math")
_MARKER = re.compile(r'^# (\d+) "(.*)"((?: \d)*)\n', re.MULTILINE)
_DIRECTIVE = re.compile(r'^#include ([<"][^\n>"]*[>"]).*', re.MULTILINE)
_OPENMP = re.compile(r"^[ \t]*#pragma (omp .*)", re.MULTILINE)


@dataclass(frozen=True)
class Sources:
    """The files of a program, with the one that messages are about first, and how to build them."""

    files: tuple[Path, ...]
    base: Path  # what messages and __FILE__ name files from
    standard: str = STANDARD
    preprocessor: tuple[str, ...] = ()  # -I, -D and -U
    linker: tuple[str, ...] = ()  # -L and -l
    openmp: bool = False
    for_nvcc: tuple[str, ...] = ()

    def name(self, path: Path) -> str:
        return str(path.relative_to(self.base) if path.is_relative_to(self.base) else path)


def read_command(words: Sequence[str], warn: Callable[[str], None] | None = None) -> tuple[Sources, list[str]]:
    """Split `[OPTION | SOURCE]... FILE [ARG]...` into the sources and the program's arguments."""
    options, files, rest = list[str](), list[Path](), list(words)
    while rest and (rest[0].endswith(SUFFIXES) or (rest[0].startswith("-") and not _ends_sources(files, rest))):
        word = rest.pop(0)
        if word in _SEPARATE and rest:
            options.append(word + "=" * (len(word) > 2) + rest.pop(0))
        elif word.startswith("-"):
            options.append(word)
        elif not Path(word).is_file():
            raise UsageError(f"There is no file {word}.")
        else:
            files.append(Path(word).absolute())
    if not files:
        with_options(Sources((), Path.cwd()), options)  # an option of nvcc's with a value is the likelier cause
        given = f"{rest[0]} is not a source file. " if rest else ""
        raise UsageError(f"{given}Give a file whose name ends in .cu: warpbook exec [OPTION]... FILE.cu [ARG]...")
    sources = with_options(Sources((files[-1], *files[:-1]), Path.cwd()), options)
    if warn and (late := next(filter(_LOOKS_LIKE_AN_OPTION.fullmatch, _before_dashes(rest)), None)):
        warn(f"note: {late} comes after {files[-1].name}, so the program gets it. The compiler's options go before.")
    return sources, rest[rest[:1] == ["--"] :]


def _ends_sources(files: list[Path], rest: list[str]) -> bool:
    """Whether an option after a source is the program's own, as it is unless another source follows."""
    return bool(files) and (rest[0] == "--" or not any(word.endswith(SUFFIXES) for word in _before_dashes(rest)))


def _before_dashes(words: list[str]) -> list[str]:
    return words[: words.index("--")] if "--" in words else words


def with_options(sources: Sources, options: Sequence[str]) -> Sources:
    for option in (part for given in options for part in _parts(given)):
        flag, value = option[:2], option[2:]
        if _IGNORED.fullmatch(option):
            continue
        if flag in ("-I", "-L") and value:
            option = f"{flag}{Path(value).absolute()}"
        if flag in ("-I", "-D", "-U") and value:
            sources = replace(sources, preprocessor=(*sources.preprocessor, option))
        elif option in ("-fopenmp", "-lgomp"):
            sources = replace(sources, openmp=True)
        elif flag in ("-L", "-l") and value:
            sources = replace(sources, linker=(*sources.linker, option))
        elif re.match("--?std=", option):
            sources = replace(sources, standard=read_options(Source(code="", options=(option,))).standard)
        elif _FOR_NVCC.fullmatch(option):
            sources = replace(sources, for_nvcc=(*sources.for_nvcc, option))
        elif option in ("-o", "-c", "--run", "-run") or option.startswith("--output-file"):
            raise UsageError(
                f"Leave out {option}{' and the name after it' * (option == '-o')}: warpbook builds the program, "
                "keeps it in its cache and runs it, in one step."
            )
        else:
            raise UsageError(
                f"The option {option} is not one for a whole program. These are: -I, -D, -U, -L, -l, -std=c++17 or "
                "c++20, -Xcompiler -fopenmp, --use_fast_math, -maxrregcount=N, --fmad and -G."
            )
    return sources


def _parts(option: str) -> list[str]:
    return option.removeprefix("-Xcompiler=").split(",") if option.startswith("-Xcompiler=") else [option]


def of_cell(source: Source, ending: str = "") -> Sources:
    """Write a cell's code, and the cells that it includes, to files in the cache."""
    listing = list_source(source)
    files = {name: f"#pragma once\n#line 1\n{code}\n" for name, code in listing.headers}
    files[FILE] = f"{listing.code}\n{ending}"
    folder = cache.cached("kernels", ("cell", files), lambda folder: toolchain.write_files(folder, files)).absolute()
    return with_options(Sources((folder / FILE,), folder, preprocessor=(f"-I{folder}",)), source.options)


@dataclass(frozen=True)
class Expanded:
    """One source after preprocessing: the user's own text, with lines numbered as the listing numbers them."""

    text: str
    system_headers: tuple[str, ...]  # as its #include lines spell them
    toolkit_headers: tuple[str, ...]
    device_text: str | None = None  # with __CUDA_ARCH__ defined, if that changes it


@dataclass
class Files:
    """The user's files that a program reads, numbered in the order that they are met."""

    sources: Sources
    texts: dict[Path, str] = field(default_factory=dict)
    passed_over: list[str] = field(default_factory=list)  # headers that are read as empty

    def first_line(self, path: Path) -> int:
        if path not in self.texts:
            if len(self.texts) > MAX_HEADERS:
                raise CompileError(f"The program has too many files of its own: the limit is {MAX_HEADERS + 1}.")
            with path.open(encoding="utf-8", errors="replace") as file:
                text = plain(file.read(MAX_CHARACTERS + 1)).removeprefix("#pragma once\n#line 1\n")
            if len(text) > MAX_CHARACTERS or text.count("\n") >= STRIDE - 2:
                limit = f"{STRIDE:,} lines and {MAX_CHARACTERS:,} characters"
                raise CompileError(f"{self.sources.name(path)} is too long: the limit is {limit}.")
            self.texts[path] = text
        return list(self.texts).index(path) * STRIDE

    def listing(self) -> Listing:
        (_, code), *others = self.texts.items()
        return Listing(code, tuple((self.sources.name(path), text) for path, text in others))

    def renumbered(self, log: str) -> str:
        """Rewrite a compiler's log about the files as one about the listing."""

        def renumber(place: re.Match[str]) -> str:
            path = Path(place[1])
            if path not in self.texts and (not path.is_file() or re.search("/(usr|nvidia|targets|cuda.*)/", place[1])):
                return place[0]
            return f"{FILE}{place[2]}{self.first_line(path) + int(place[3])}"

        return re.sub(r"^(/[^:(\n]+)([:(])(\d+)", renumber, log, flags=re.MULTILINE)


def preprocess(sources: Sources, toolkit: bool = False) -> tuple[list[Expanded], Listing]:
    """Expand each source. With `toolkit`, nvcc will build it, so a toolkit's header that we lack is passed over."""
    files = Files(sources)
    for path in sources.files:
        files.first_line(path)
    asked = [name for text in files.texts.values() for name in included_names(text)] if toolkit else []
    files.passed_over = [name for name in asked if _TOOLKIT.fullmatch(name) and not (sources.base / name).exists()]
    found = [_expand(files, path) for path in sources.files]
    if not toolkit and any("__CUDA_ARCH__" in text for text in files.texts.values()):
        for index, path in enumerate(sources.files):
            device, host = _expand(files, path, "-D__CUDA_ARCH__=800"), found[index]
            if device.text != host.text:
                headers = tuple(dict.fromkeys(host.toolkit_headers + device.toolkit_headers))
                found[index] = replace(host, device_text=device.text, toolkit_headers=headers)
    return found, files.listing()


def _stand_ins(others: list[str]) -> Path:
    """A folder with an empty file for each of the toolkit's headers. The emulator's own are added after translation."""
    files = dict.fromkeys([*TOOLKIT_HEADERS, *others], "\n") | _MACROS
    return cache.cached("kernels", ("stand-ins", files), lambda folder: toolchain.write_files(folder, files)).absolute()


def _expand(files: Files, path: Path, *macros: str) -> Expanded:
    sources, stand_ins = files.sources, _stand_ins(files.passed_over)
    command = [*toolchain.find_compiler().command, "-E", "-dI", "-w", "-x", "c++", sources.standard, f"-I{stand_ins}"]
    command += ["-include", str(INCLUDE / "program_macros.h"), f"-fmacro-prefix-map={sources.base}/="]
    command += [*["-fopenmp"] * sources.openmp, *macros]
    # The user's macros come after the C library's headers, which a name such as N or T could break.
    defined = "".join(_directive(option) for option in sources.preprocessor if option[:2] != "-I")
    command += [option for option in sources.preprocessor if option[:2] == "-I" or option == "-DNDEBUG"]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "options.h").write_text(defined, encoding="utf-8")
        finished = toolchain.run([*command, "-include", "options.h", str(path), "-o", "main.ii"], folder)
        if finished.status:
            raise _failure(files, finished.log)
        if (folder / "main.ii").stat().st_size > MAX_BYTES:
            raise CompileError(f"{path.name} is too long once its macros are expanded: over {MAX_BYTES >> 20} MB.")
        text = (folder / "main.ii").read_text(encoding="utf-8", errors="surrogateescape")

    parts, system, toolkit = [], [], []
    asked = ""  # by the latest #include in the user's text
    for name, line, entered, is_own, body in _segments(text, str(path), str(stand_ins)):
        if entered and asked and name.startswith(str(stand_ins)):
            toolkit.append(asked[1:-1])
        elif entered and asked and not is_own:
            system.append(asked)
        asked = "" if entered else asked
        if is_own:
            asked = next(reversed(_DIRECTIVE.findall(body)), asked)
            body = _OPENMP.sub(r'_Pragma("\1")', _DIRECTIVE.sub("", body))
            parts.append(f'# {files.first_line(Path(is_own)) + line} "{FILE}"\n{body}')
    return Expanded("".join(parts), tuple(dict.fromkeys(system)), tuple(dict.fromkeys(toolkit)))


def _segments(text: str, main: str, stand_ins: str) -> Iterator[tuple[str, int, bool, str, str]]:
    """For the text after each line marker: its file and line, whether it enters that file, and the user's file."""
    markers = list(_MARKER.finditer(text))
    stack = [main]  # for each file that is being read: its path if it is the user's
    for marker, end in zip(markers, [each.start() for each in markers[1:]] + [len(text)], strict=True):
        name, flags = _unescaped(marker[2]), marker[3].split()
        if "1" in flags:
            is_own = stack[-1] and "3" not in flags and not name.startswith((stand_ins, str(INCLUDE), "<", "./options"))
            stack.append(name if is_own else "")
        elif "2" in flags and len(stack) > 1:
            stack.pop()
        own = "" if name.startswith("<") else stack[-1]
        yield name, int(marker[1]), "1" in flags, own, text[marker.end() : end]


def _unescaped(name: str) -> str:
    """A path as a line marker spells it, with C's escapes."""
    spelled = name.encode(errors="surrogateescape")
    raw = re.sub(rb"\\([0-7]{3}|.)", lambda m: bytes([int(m[1], 8)]) if len(m[1]) == 3 else m[1], spelled)
    return raw.decode(errors="surrogateescape")


def _directive(option: str) -> str:
    name, equals, value = option[2:].partition("=")
    return f"#undef {name}\n" if option.startswith("-U") else f"#define {name} {value if equals else 1}\n\n"


def _failure(files: Files, log: str) -> Exception:
    log = files.renumbered(log)
    missing = re.search(rf"{FILE}:(\d+):\d+: fatal error: '?([^:']+)'?(?:: No such file| file not found)", log)
    listing = files.listing()
    if missing and _TOOLKIT.fullmatch(missing[2]) and "<" in listing.text(int(missing[1])):
        return lacks(listing, [(int(missing[1]), f"the header <{missing[2]}>")])
    error = diagnostics.compile_error(log, listing)
    return CompileError(f"{error}\nIf it is in another folder, give that with -I.", error.line) if missing else error


def lacks(listing: Listing, things: Sequence[tuple[int, str]]) -> NotEmulated:
    """One error that names all that the emulator lacks, each thing with the line of its first use."""
    first: dict[str, int] = {}
    for line, thing in things:
        first.setdefault(thing, line)
    named = [f"{thing} ({listing.place(line)})" for thing, line in first.items()]
    shown = ", ".join(named[:8]) + f", and {len(named) - 8} more" * (len(named) > 8)
    return NotEmulated(f"The emulator lacks {shown}. This program needs a GPU.{listing.quote(things[0][0])}")

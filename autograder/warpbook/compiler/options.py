"""Checks compiler options against a list. Others could read or write files, or mean nothing to the emulator."""

import re
from dataclasses import dataclass

from warpbook.compiler.interface import Source
from warpbook.errors import CompileError

STANDARD = "-std=c++17"  # unless an option names another

_MACRO = re.compile(r"-D[A-Za-z_]\w*(\([\w, .]*\))?(=[^\n\r\0]*)?|-U[A-Za-z_]\w*", re.ASCII)
_STANDARD = re.compile(r"--?std=c\+\+(11|14|17|20)")
_CUDA = re.compile(
    r"--?(use_fast_math|maxrregcount=\d{1,3}|(ftz|fmad|prec-div|prec-sqrt)=(true|false)|extra-device-vectorization"
    r"|restrict|lineinfo|generate-line-info|w)"
)
_CUDA_DEFAULTS = re.compile(
    r"-O3|--expt-relaxed-constexpr"
)  # usual with nvcc, and ignored, since NVRTC would refuse them
_CPP = re.compile(
    r"-O[0-3sg]?|-Ofast|-g|-w|-Wall|-Wextra|-pthread|-m(arch|tune|cpu)=[\w.+-]+|-m(avx2?|avx512f|fma|sse4\.2)"
    r"|-f(openmp|openmp-simd|fp-contract=(on|off|fast)|(no-)?(fast-math|unroll-loops|tree-vectorize|inline|math-errno))"
)
_ALLOWED = {
    "cuda": "-DNAME=value, -UNAME, -std=c++17 or c++20, --use_fast_math, -maxrregcount=N, --ftz, --fmad, --prec-div, "
    "--prec-sqrt, --restrict, --extra-device-vectorization, -lineinfo and -w",
    "c++": "-DNAME=value, -UNAME, -std=c++17 or c++20, -O0 to -O3, -march=..., -ffast-math, -funroll-loops, "
    "-fno-tree-vectorize, -fno-inline, -pthread, -fopenmp and -Wall",
}


@dataclass(frozen=True)
class CompilerOptions:
    macros: tuple[str, ...]
    standard: str
    others: tuple[str, ...]  # for NVRTC if the source is CUDA, and for the C++ compiler if not


def read_options(source: Source) -> CompilerOptions:
    macros: list[str] = []
    others: list[str] = []
    standard = STANDARD
    words = iter(source.options)
    for word in words:
        option = word + next(words, "") if word in ("-D", "-U") else word
        option = re.sub(r"^(-[DU]) +", r"\1", re.sub(r"^--define-macro[= ]", "-D", option.strip()))
        if _MACRO.fullmatch(option):
            macros.append(option)
        elif match := _STANDARD.fullmatch(option):
            standard = f"-std=c++{max(17, int(match[1]))}"  # the emulator's own headers need 17
        elif (_CUDA if source.language == "cuda" else _CPP).fullmatch(option):
            others.append(option)
        elif not (source.language == "cuda" and _CUDA_DEFAULTS.fullmatch(option)):
            raise CompileError(
                f"The compiler option {word!r} is not allowed. Give each option as a string of its own, "
                f"from these: {_ALLOWED[source.language]}."
            )
    return CompilerOptions(tuple(macros), standard, tuple(others))

"""Turns a compiler's log into a short message about the user's line."""

import re
from dataclasses import dataclass

from warpbook.compiler.listing import FILE, Listing
from warpbook.errors import CompileError

NAMES_FILE = "name-expressions"  # where compilers are told that the uses of name expressions are
SHOWN = 3

# GCC and Clang write `file:line:column: error: text`, and NVRTC `file(line): error: text`.
_DIAGNOSTIC = re.compile(
    r"(?P<file>[^:(]*)(?::(?P<line>\d+)(?::\d+)?|\((?P<nvrtc_line>\d+)\))?\s*: (?:(?:fatal|catastrophic) )?"
    r"(?P<level>error|warning|fatal)(?: #[\w-]+)?\s*: (?P<text>.*)"
)
_PTXAS = re.compile(r"^\0?ptxas .*?(?=error|fatal)")  # NVRTC leaves a NUL between ptxas's notes and its errors
_USER_LINE = re.compile(rf'{re.escape(FILE)}[:(](\d+)|line (\d+) of "?{re.escape(FILE)}')
_HINTS = (
    (
        r"host function|without execution space",
        "A function that a kernel calls needs __device__ in front. A lambda's parameters need types, and not auto.",
    ),
    (r"annotation on lambda", "Remove __device__ from the lambda, and define it inside the kernel."),
    (r"must have a constant value", "An array's size must be known when compiling: use a constexpr or a template."),
    (r"open source file", "Kernels can include CUDA's and C's headers, and earlier modules. Remove any host header."),
    (r'overloaded function "m(in|ax)" matches', "Give both arguments one type: 0.0f, not 0, beside a float."),
)
_NO_FILE = re.compile(r"open source file|No such file|file not found")
_INCLUDED_CELL = re.compile(r'#\s*include\s*"(\w+)"')
# Each is a pattern for a warning's text, a pattern for its line of code, and the advice.
_WARNING_HINTS = (
    (
        r'format string.*expected type "(?!double)[\w ]+" but argument has type "double"',
        "",
        "Print a float or a double with %f.",
    ),
    (r'format string.*expected type "double" but argument has type "int"', "", "Print an int with %d."),
    (
        r"has no effect",
        r"\[[^][(),]+,[^][]+\]",
        "In C++, x[r, c] means x[c]: the comma throws away what is before it. Write x[r * columns + c].",
    ),
)
_MANAGED = (
    "__managed__ variables cannot be used by a kernel that Python launches. Write __device__ in its place and fill it "
    "with cuda.copy_to_symbol, pass the kernel an array, or launch it from host code in the cell."
)
# What NVRTC lets pass and GCC or Clang does not, with no feature of CUDA behind it.
_SLIPS = (
    (
        r"(?=.*(?:not declared|undeclared)).*?'(__syncthreads\w*)'",
        "{0} is a function, and does nothing unless it is called: write {0}().",
    ),
    (
        r"address of overloaded function|reference to overloaded function|non-static member function",
        "A function is named here, and not called. Put its arguments after it, in parentheses.",
    ),
    (r"ordered comparison (?:of|between) pointer", "A pointer is compared with a number. Is an index missing?"),
    (r"return-statement with no value|should return a value", "This function must return a value."),
)
_NOT_CODE = re.compile(
    r"""//.*|/\*(?s:.*?)(?:\*/|\Z)|^[ \t]*#(?:.*\\\n)*.*|"(?:[^"\\\n]|\\.)*+"?|'\\?.'""", re.MULTILINE
)
_WANTS_SEMICOLON = re.compile(r"""expected (?:a |',' or )?["']?(?:;|initializer before)""")
_CONTROL = re.compile(r"(?:\}\s*)?(?:else\s*)?(?:(?:if|for|while|switch)\s*\(.*\)|else|do)")


@dataclass(frozen=True)
class Diagnostic:
    line: int  # as a Listing numbers it; 0 if none is known
    text: str
    is_error: bool
    in_names: bool


def read_log(log: str) -> list[Diagnostic]:
    lines = [_PTXAS.sub("ptxas: ", line[:2000]) for line in log.splitlines()[:5000]]
    found = []
    for index, line in enumerate(lines):
        if not (match := _DIAGNOSTIC.match(line)):
            continue
        is_error, number = match["level"] != "warning", 0
        if match["file"] == FILE:
            number = int(match["line"] or match["nvrtc_line"] or 0)
        elif is_error:  # inside a header of ours or the system's: a nearby line of the log names the user's line
            near = (*reversed(lines[max(0, index - 3) : index]), *lines[index + 1 : index + 60], *lines[:index])
            near = tuple(text for text in near if not re.match(r"In file included from| +from ", text))
            number = next((int(use[1] or use[2]) for text in near if (use := _USER_LINE.search(text))), 0)
        text = re.sub(r" \[-[Wf][\w=,+-]+\]$", "", match["text"].strip())[:400]
        in_names = match["file"] in (NAMES_FILE, "__nv_name_map")
        found.append(Diagnostic(0 if in_names else number, text, is_error, in_names))
    return found


def _sentence(diagnostic: Diagnostic, listing: Listing) -> str:
    if diagnostic.in_names:
        return f"in a name expression: {diagnostic.text}"
    if not diagnostic.line:
        return diagnostic.text
    return f"{listing.place(diagnostic.line)}: {diagnostic.text}{listing.quote(diagnostic.line)}"


def compile_error(log: str, listing: Listing) -> CompileError:
    if missing := re.search(r"undefined reference to [`'](.*)'|\"(.*)\", referenced from", log):
        return CompileError(f"{missing[1] or missing[2]} is declared and used, but never defined.")
    by_line: dict[int, Diagnostic] = {}
    for diagnostic in read_log(log):
        if diagnostic.is_error:
            by_line.setdefault(diagnostic.line, diagnostic)
    if not by_line:
        return CompileError(f"The compiler failed: {log.strip()[:600]}")
    errors = [error for error in by_line.values() if error.line] or list(by_line.values())
    if errors[0].in_names and "__managed__" in listing.code:
        return CompileError(_MANAGED)
    parts = [_sentence(error, listing) for error in errors[:SHOWN]]
    parts[0] += _missing_semicolon(errors[0], listing) + missing_brace(listing)
    parts += _hints(errors[0], listing)
    if len(errors) > SHOWN:
        parts.append("More errors follow. Fix the first, since it may cause the rest.")
    return CompileError("\n".join(parts), listing.own_line(errors[0].line))


def cell_not_run(line: str) -> str:
    """Advise on an #include that found nothing, if it names a cell and not a file."""
    cell = _INCLUDED_CELL.match(line.strip())
    return f"Run the cell that starts with `%%cuda {cell[1]}` first. A restart forgets it." if cell else ""


def _hints(error: Diagnostic, listing: Listing) -> list[str]:
    if _NO_FILE.search(error.text) and (advice := cell_not_run(listing.text(error.line))):
        return [advice]
    return [hint for pattern, hint in _HINTS if re.search(pattern, error.text)]


def as_slip(error: CompileError) -> CompileError | None:
    """Explain an error of the host's compiler as a typing mistake. None if it may be CUDA that is not emulated."""
    first = str(error).partition("\n")[0]
    for pattern, advice in _SLIPS:
        if error.line and (found := re.search(pattern, first)):
            quoted = "".join(re.findall(r"\n    .*", str(error))[:1])
            return CompileError(f"line {error.line}: {advice.format(*found.groups())}{quoted}", error.line)
    return None


def _code_lines(listing: Listing) -> list[str]:
    """The source's lines, without comments, directives and the contents of strings."""

    def blank(found: re.Match[str]) -> str:
        return '""' if found[0][0] in "\"'" else "\n" * found[0].count("\n")

    return _NOT_CODE.sub(blank, listing.code).split("\n")


def _missing_semicolon(error: Diagnostic, listing: Listing) -> str:
    """Name the line before the error, if that lacks the semicolon. A compiler notices only at the next word."""
    if not _WANTS_SEMICOLON.search(error.text) or not listing.own_line(error.line):
        return ""
    *above, own = (line.strip() for line in _code_lines(listing)[: error.line])
    number = max((number for number, line in enumerate(above, 1) if line), default=0)
    if not number or not re.match(r"[\w}]", own):
        return ""
    line = above[number - 1]
    is_statement = re.search(r'(?:[\w)\]"]|\+\+|--|=.*\})$', line[-500:]) and line.count("(") == line.count(")")
    is_header = _CONTROL.fullmatch(line) and not re.search(r"\)\s*[\w*]", line[-500:])
    if not is_statement or is_header or line.startswith(("template", "__global__")):
        return ""
    return f"\nThe ; is missing at the end of line {number}:{listing.quote(number)}"


def missing_brace(listing: Listing) -> str:
    """Name the line whose brace has no partner, if the braces do not pair and the indentation tells which."""
    lines = _code_lines(listing)
    surplus = sum(line.count("{") - line.count("}") for line in lines)
    opened: list[tuple[int, int]] = []  # each open brace's line, and the indentation of its statement
    parentheses = indentation = 0
    for number, line in enumerate(lines if surplus else (), 1):
        if not parentheses:
            indentation = len(line.expandtabs(4)) - len(line.expandtabs(4).lstrip())
        if opened and line.strip() and not parentheses:
            closes, (start, level) = line.lstrip().startswith("}"), opened[-1]
            is_label = line.rstrip().endswith(":") or line.lstrip().startswith(("case ", "default:"))
            is_indented = any(each[:1].isspace() for each in lines[start : start + 2]) and not is_label
            if surplus > 0 and is_indented and indentation < level + (not closes) and line.strip() != "{":
                return f"\nBy the indentation, the {{ on line {start} lacks its }}:{listing.quote(start)}"
            if surplus < 0 and closes and indentation > level:
                return f"\nBy the indentation, the }} on line {number} lacks its {{:{listing.quote(number)}"
        parentheses = max(0, parentheses + line.count("(") - line.count(")"))
        for brace in re.findall("[{}]", line):
            opened = [*opened[-100:], (number, indentation)] if brace == "{" else opened[:-1]
    return ""


def _warning(diagnostic: Diagnostic, listing: Listing) -> str:
    code = listing.text(diagnostic.line)[:500]
    hints = (hint for text, line, hint in _WARNING_HINTS if re.search(text, diagnostic.text) and re.search(line, code))
    return "\n".join([_sentence(diagnostic, listing), *hints])


def warnings(log: str, listing: Listing) -> tuple[str, ...]:
    found = [_warning(entry, listing) for entry in read_log(log) if entry.line and not entry.is_error]
    return tuple(dict.fromkeys(found))[:10]

"""Turns preprocessed CUDA into C++: the few things that a header cannot do. Every token keeps its line."""

from collections import defaultdict
from dataclasses import dataclass, field

from warpbook.cuda.declarators import ATTRIBUTES, declarators
from warpbook.cuda.emulator import ptx
from warpbook.cuda.listing import FILE
from warpbook.cuda.outline import SPACES
from warpbook.cuda.preprocess import Unit
from warpbook.cuda.tokens import Tokens, is_name
from warpbook.errors import NotEmulated

# The emulator's own header for each of the toolkit's.
HEADERS = {
    "cuda_fp16.h": "half.h",
    "cuda_bf16.h": "bfloat16.h",
    "mma.h": "wmma.h",
    "cuda_pipeline.h": "pipeline.h",
    "cuda_pipeline_primitives.h": "pipeline.h",
    "cooperative_groups.h": "groups.h",
    "cooperative_groups/reduce.h": "groups.h",
    "math_constants.h": "constants.h",
    "vector_types.h": "device.h",
    "vector_functions.h": "device.h",
}
_ASM = ("asm", "__asm__", "__asm")
_TUNING = ("__launch_bounds__", "__maxnreg__")
_NOT_LOCAL_ARRAYS = frozenset(
    "return else do case default goto delete new if for while switch typedef using extern constexpr __shared__ "
    "__device__ __constant__ struct union class enum template namespace operator".split()
)


@dataclass
class _Edits:
    replaced: dict[int, str] = field(default_factory=dict)
    appended: defaultdict[int, str] = field(default_factory=lambda: defaultdict(str))
    lacking: list[str] = field(default_factory=list)

    def remove(self, start: int, end: int) -> None:
        self.replaced.update(dict.fromkeys(range(start, end), ""))


def what_is_lacking(unit: Unit) -> str | None:
    lacking = [f"the header <{name}>" for name in unit.toolkit_headers if name not in HEADERS]
    return ", and ".join(list(dict.fromkeys(lacking + _edit(unit).lacking))[:3]) or None


def uses_volatile(tokens: Tokens) -> bool:
    return any(text == "volatile" and tokens.at(index - 1) not in _ASM for index, text in enumerate(tokens.texts))


def translate(unit: Unit, watched: bool) -> str:
    """With `watched`, loops and local arrays also report to the checker."""
    tokens, edits = unit.tokens, _edit(unit)
    if watched:
        _watch(tokens, edits)
    headers = ["device.h", *(HEADERS[name] for name in unit.toolkit_headers if name in HEADERS)]
    headers += ["ptx.h"] * any(text in _ASM for text in tokens.texts)
    parts = [f'#include "{name}"\n' for name in dict.fromkeys(headers)]
    line = -1
    for index, text in enumerate(tokens.texts):
        if tokens.lines[index] != line:
            line = tokens.lines[index]
            parts.append(f'\n#line {line} "{FILE}"\n' if line else '\n#line 1 "prelude"\n')
        edited = edits.replaced.get(index, text)
        parts.append(" " * tokens.spaced[index] + (text if edited == text else f" {edited} "))
        parts.append(edits.appended.get(index, ""))
        line += text.count("\n")
    return "".join(parts) + "\n"


def _edit(unit: Unit) -> _Edits:
    tokens, edits = unit.tokens, _Edits()
    for variable in unit.outline.variables:
        name, space = tokens.texts[variable.token], "CONSTANT" if variable.is_constant else "GLOBAL"
        edits.replaced[variable.token] = f"emu_initial_{name}"
        edits.appended[variable.end] += (
            f' static auto& {name} = ::emu::symbol("{variable.name}", emu_initial_{name}, ::emu::{space});'
        )
    done = 0  # statements that have been rewritten end here
    for index, text in enumerate(tokens.texts):
        if text == "__global__" or text in SPACES:
            edits.replaced[index] = ""
        elif text in _TUNING and tokens.at(index + 1) == "(":
            edits.replaced[index] = ""
            if index >= done:
                edits.remove(index, done := tokens.after(index + 1))
        elif text == "__shared__" and index >= done:
            done = _share(tokens, index, edits)
        elif text in _ASM and index >= done:
            done = _replace_asm(tokens, index, edits)
    _refuse_static_locals(tokens, edits)
    return edits


def _share(tokens: Tokens, keyword: int, edits: _Edits) -> int:
    """`__shared__ float a[8];` becomes a typedef, and a reference to memory whose bounds the runtime knows."""
    start = keyword
    while start and tokens.texts[start - 1] not in (";", "{", "}", ":"):
        start -= 1
    end = tokens.find(";", keyword)
    names = [] if end is None else [part.name for part in declarators(tokens, start, end)]
    if end is None or None in names:
        edits.lacking.append("a __shared__ declaration with no name, such as an anonymous union")
        edits.replaced[keyword] = "static"
        return len(tokens.texts) if end is None else end
    kind = "shared"
    for index in tokens.level(start, end):
        if tokens.texts[index] in ("static", "extern"):
            kind = "dynamic_shared" if tokens.texts[index] == "extern" else kind
            edits.remove(index, index + 1)
        elif tokens.texts[index] in ("alignas", "__attribute__"):  # every shared array starts on a page
            edits.remove(index, min(end, tokens.after(index + 1)))
    edits.replaced[keyword] = "typedef"
    for token in filter(None, names):
        name, alias = tokens.texts[token], f"emu_type{token}"
        edits.replaced[token] = alias
        edits.appended[end] += f' static {alias}& {name} = ::emu::{kind}<{alias}>("{name}");'
    return end


def _replace_asm(tokens: Tokens, keyword: int, edits: _Edits) -> int:
    opening = keyword + 1 + (tokens.at(keyword + 1) in ("volatile", "__volatile__"))
    if tokens.at(opening) != "(":
        return opening
    edits.remove(keyword, tokens.after(opening))
    try:
        edits.replaced[keyword] = ptx.translate(tokens, opening)
    except NotEmulated as error:
        edits.lacking.append(str(error))
    return tokens.after(opening)


def _code_blocks(tokens: Tokens) -> list[tuple[int, bool]]:
    """The start of each statement in a function, and whether that function is constexpr."""
    found = []
    stack = [(False, False)]  # for each open bracket: whether it holds statements, and whether they are constexpr
    words: set[str] = set()  # of the statement or declaration so far
    for index, text in enumerate(tokens.texts):
        in_code, constant = stack[-1]
        before = tokens.at(index - 1)
        if in_code and before in (";", "{", "}"):
            found.append((index, constant))
        if text == "{":
            is_type = bool(words & {"struct", "union", "class", "enum"}) and before != ")"
            opens_code = before in (")", "const", "noexcept", "mutable", "else", "do") or (
                in_code and before in (";", "{", "}", ":")
            )
            stack.append((opens_code and not is_type, constant or "constexpr" in words))
        elif text in ("(", "["):
            stack.append((False, constant))
        elif text in (")", "]", "}"):
            stack.pop()
        if text in (";", "{", "}"):
            words = set()
        elif not (text == "constexpr" and before == "if"):
            words.add(text)
    return found


def _refuse_static_locals(tokens: Tokens, edits: _Edits) -> None:
    """On a GPU they keep their values between launches, and here each launch is a new process."""
    done = 0
    for start, _ in _code_blocks(tokens):
        if start >= done and tokens.texts[start] in ("static", *SPACES):
            done = tokens.find(";", start) or len(tokens.texts)
            if not {tokens.texts[index] for index in tokens.level(start, done)} & {"const", "constexpr", "__shared__"}:
                edits.lacking.append("static variables inside functions (a __device__ variable outside them works)")


def _watch(tokens: Tokens, edits: _Edits) -> None:
    statements = _code_blocks(tokens)
    constant_at = dict(statements)
    constant = True
    for index, text in enumerate(tokens.texts):
        constant = constant_at.get(index, constant)
        if constant or index in edits.replaced:
            continue
        if text == "do":
            _mark_loop(tokens, index, index, edits)
        elif text in ("for", "while") and tokens.at(index + 1) == "(":
            closing = tokens.partners[index + 1]
            if text == "for" or tokens.at(closing + 1) != ";":  # that may be the end of a do loop
                _mark_loop(tokens, index, closing, edits)
    for start, constant in statements:
        if not constant:
            _watch_arrays(tokens, start, edits)


def _mark_loop(tokens: Tokens, keyword: int, before_body: int, edits: _Edits) -> None:
    # These two forms fit in front of any statement, and capture no `else` that follows it.
    edits.replaced[keyword] = f"if (::emu::Loop emu_loop{keyword}({keyword}); false) {{}} else {tokens.texts[keyword]}"
    edits.appended[before_body] += f" if (emu_loop{keyword}.next()) {{}} else "


def _watch_arrays(tokens: Tokens, start: int, edits: _Edits) -> None:
    """After `float sum[4] = {};` the name refers to a copy of the array, with a margin on each side."""
    end = None
    for index in tokens.level(start, len(tokens.texts)):
        text = tokens.texts[index]
        if text in _NOT_LOCAL_ARRAYS or text == "}" or (text == "{" and tokens.at(index - 1) not in ("=", "]")):
            return
        if text == ";":
            end = index
            break
    if end is None or not _declares(tokens, start, end):
        return
    for part in declarators(tokens, start, end):
        if part.name is None or not part.is_array or tokens.texts[start:end].count(name := tokens.texts[part.name]) > 1:
            continue
        initial, local = f"emu_initial{part.name}", f"emu_local{part.name}"
        edits.replaced[part.name] = initial
        edits.appended[end] += (
            f' ::emu::Local<decltype({initial})> {local}("{name}", {initial}); auto& {name} = {local}.array();'
        )


def _declares(tokens: Tokens, start: int, end: int) -> bool:
    """Whether a statement begins with a type and a name, as no expression does."""
    names = angles = 0
    for index in tokens.level(start, end):
        text = tokens.texts[index]
        angles += (text == "<") - (text == ">")
        if angles > 0 or text in (">", "::") or text in ATTRIBUTES or tokens.at(index - 1) in ATTRIBUTES:
            continue
        if not is_name(text):
            return names >= 2 and angles == 0 and text in ("[", ",", "=")
        names += tokens.at(index - 1) != "::"
    return False

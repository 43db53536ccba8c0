"""Small faults, made from a kernel's source: a barrier or a guard removed, or a bound off by one.

A comparison is an operator with a space on each side, which tells it from a template's bracket.
"""

import re
from collections import Counter
from dataclasses import dataclass

_NOT_CODE = re.compile(r"//[^\n]*|/\*.*?\*/|^[ \t]*[#%][^\n]*|static_assert[^;]*;", re.DOTALL | re.MULTILINE)
_BARRIER = re.compile(r'__sync(?:threads|warp)\(\)|asm volatile\("cp\.async\.wait[^)]*\)')
_COMPARISON = re.compile(r" (<=?|>=?|==) ")
_CLAMP = re.compile(r"\b(?:min|max)\(")
_SEPARATOR = re.compile(r"&&|\|\||[?;,{}]| : | [-+*/]?= |\breturn ")
_OFF_BY_ONE = {"<": "<=", "<=": "<", ">": ">=", ">=": ">"}


@dataclass(frozen=True)
class Mutant:
    change: str  # such as "i < n -> i <= n", numbered from its second occurrence in the source
    source: str


def mutants_of(source):
    code = _NOT_CODE.sub(lambda match: " " * len(match[0]), source)
    mutants, seen = [], Counter()
    for start, end, new in sorted([*_barriers(code), *_comparisons(code), *_clamps(code)]):
        change = " ".join(f"{code[start:end]} -> {new or 'nothing'}".split())
        seen[change] += 1
        number = f" #{seen[change]}" if seen[change] > 1 else ""
        mutants.append(Mutant(change + number, source[:start] + new + source[end:]))
    return mutants


def _barriers(code):
    return [(*match.span(), "") for match in _BARRIER.finditer(code)]


def _comparisons(code):
    for match in _COMPARISON.finditer(code):
        start, end, operator = _operand_start(code, match.start()), _operand_end(code, match.end()), match[1]
        left, right = code[start : match.start()], code[match.end() : end]
        ends_a_loop = re.search(r"\b(for \([^;]*;|while \()[^;{]*\Z", code[:start])
        if ends_a_loop and (operator, right) == (">", "0"):
            yield start, end, f"{left} > 1"  # a halving loop would never end with >=, and timeouts are slow
        elif operator in _OFF_BY_ONE:
            yield start, end, f"{left} {_OFF_BY_ONE[operator]} {right}"
        if not ends_a_loop:
            leaves = re.match(r"[^;{]*\) (return|continue|break)\b", code[end:])
            yield start, end, "false" if leaves else "true"


def _clamps(code):
    for match in _CLAMP.finditer(code):
        comma = _operand_end(code, match.end())
        end = _operand_end(code, comma + 1)
        first, second = code[match.end() : comma], code[comma + 1 : end].strip()
        yield match.start(), end + 1, f"({second if first.isdigit() else first})"


def _operand_end(code, index):
    depth = 0
    while depth or not (code[index] in ")]" or _SEPARATOR.match(code, index)):
        depth += (code[index] in "([") - (code[index] in ")]")
        index += 1
    return len(code[:index].rstrip())


def _operand_start(code, index):
    depth = 0
    while True:
        index -= 1
        if not depth and (found := re.compile(r"[(\[]").match(code, index) or _SEPARATOR.match(code, index)):
            return len(code) - len(code[found.end() :].lstrip())
        depth += (code[index] in ")]") - (code[index] in "([")

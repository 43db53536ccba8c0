"""Compiles a module for a card, and reads its machine code (SASS) with nvdisasm."""

import functools
import re
import shutil
import struct
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from warpbook.compiler import cache, listing, nvrtc, toolchain
from warpbook.compiler.architectures import Resources
from warpbook.compiler.interface import Source
from warpbook.errors import MachineError

OLDEST, NEWEST = (7, 5), (9, 0)  # the generations whose instructions are known here
BARRIER_RESULT = "B0"  # where __syncthreads_or() and its like leave theirs

_ANNOTATION = re.compile(r"\(\*.*?\*\)")
_ITEM = re.compile(
    r'^(?P<label>[^\s:]+):$|^\s*//## File "(?P<file>[^"]*)", line (?P<line>\d+)'
    r"|^\s*/\*(?P<address>[0-9a-f]+)\*/\s+(?:@(?P<guard>\S+)\s+)?(?P<opcode>[A-Z][\w.]*)(?P<rest>[^;\n]*);.*\n"
    r"\s*/\* 0x(?P<control>[0-9a-f]{16})",
    re.MULTILINE,
)
_WIDTHS = {"U8": 1, "S8": 1, "U16": 2, "S16": 2, "64": 8, "U64": 8, "S64": 8, "F64": 8, "128": 16}
_NO_RESULT = {"BRA", "BRX", "BRXU", "JMP", "CALL", "RET", "EXIT", "BAR", "WARPSYNC", "BREAK", "BSSY", "NANOSLEEP"}
_ONLY_PREDICATES = {"ISETP", "FSETP", "DSETP", "HSETP2", "PLOP3", "FCHK"}
_UNIFORM = {"UIADD3", "UIMAD", "UISETP", "ULDC", "ULEA", "ULOP3", "UMOV", "UPLOP3", "UPRMT", "USEL", "USHF"}
_UNIFORM |= {"UFLO", "UPOPC", "UBREV", "UBMSK", "USGXT", "UP2UR", "UR2UP"}


@dataclass(frozen=True, slots=True)
class Operand:
    kind: Literal["register", "predicate", "number", "constant", "memory", "other"]
    name: str = ""  # of a register or a predicate; the text of a number or of anything else
    sign: str = ""  # "-", "~" or "!"
    absolute: bool = False
    suffixes: tuple[str, ...] = ()
    bank: int = 0
    offset: int = 0
    terms: tuple["Operand", ...] = ()  # the registers that an address adds up


@dataclass(eq=False, slots=True)
class Instruction:
    address: int
    line: int  # of the user's source, numbered as in a Listing; 0 if it has none
    name: str  # "IMAD" for IMAD.WIDE.U32, and for UIMAD too
    modifiers: tuple[str, ...]
    uniform: bool  # it runs once for the warp, outside the lanes' own units
    guard: Operand | None
    targets: tuple[str, ...]  # each 32-bit register and each predicate that it writes
    sources: tuple[Operand, ...]
    width: int  # the bytes that it moves for each lane, if it uses memory
    labels: tuple[str, ...]  # where it may jump
    # The compiler's schedule: clocks until the next instruction, and the scoreboards that it sets and waits for.
    stall: int
    sets: int | None
    waits: int


@dataclass(frozen=True, eq=False)
class Kernel:
    code: tuple[Instruction, ...]
    labels: dict[str, int]  # each one's place in `code`
    parameters: tuple[int, ...]  # each one's offset in constant bank 0
    constants: dict[int, bytes]  # the other banks
    symbols: dict[str, int]  # each __constant__ variable's offset in bank 3
    resources: Resources


@functools.cache
def _nvdisasm() -> str | None:
    folders = (Path(root, "nvidia", "cu13", "bin") for root in sys.path)
    return next(filter(None, (shutil.which("nvdisasm", path=folder) for folder in folders)), shutil.which("nvdisasm"))


def unavailable() -> str | None:
    """Say why nothing can be estimated on this machine, or return None if it can."""
    if reason := nvrtc.unavailable():
        return f"An estimate reads the code that NVIDIA's compiler makes. {reason}"
    if _nvdisasm() is None:
        return (
            "An estimate reads a kernel's machine code with nvdisasm, which is not installed. Run `warpbook install`."
        )
    return None


@functools.lru_cache(maxsize=64)
def read_kernel(source: Source, name: str, compute_capability: tuple[int, int]) -> Kernel:
    """Compile a kernel for the nearest known generation, and parse it."""
    generation = min(max(compute_capability, OLDEST), NEWEST)
    if not any(option.lstrip("-") in ("lineinfo", "generate-line-info") for option in source.options):
        source = source.model_copy(update={"options": (*source.options, "-lineinfo")})
    binary = nvrtc.build(source, generation)
    entry, sections = binary.lowered[name], list(_sections(binary.cubin))
    text = _disassemble(binary.cubin).partition(f"\n.text.{entry}:\n")[2].partition("\n//-----")[0]
    code, labels = _parse(text)
    banks = {
        int(found[1]): data
        for title, data in sections
        if (found := re.fullmatch(rf"\.nv\.constant([1-4])(\.{re.escape(entry)})?", title))
    }
    offsets = dict(_constant_symbols(sections))
    return Kernel(
        code=code,
        labels=labels,
        parameters=_parameters(binary.ptx, entry, 0x210 if generation >= (9, 0) else 0x160),
        constants=banks,
        symbols={plain: offsets[lowered] for plain, lowered in binary.lowered.items() if lowered in offsets},
        resources=binary.resources[name].model_copy(update={"compute_capability": compute_capability}),
    )


def _disassemble(cubin: bytes) -> str:
    def fill(folder: Path) -> None:
        (folder / "cubin").write_bytes(cubin)
        script = 'exec "$0" --print-code --print-line-info-inline --print-instruction-encoding cubin > sass'
        finished = toolchain.run(["sh", "-c", script, str(_nvdisasm())], folder)
        if finished.status:
            raise MachineError(
                f"nvdisasm cannot read this kernel: {finished.log.strip()[:300]} "
                "Run `pip install --upgrade nvidia-cuda-nvdisasm`."
            )
        (folder / "cubin").unlink()

    return (cache.cached("kernels", ("sass", cubin), fill) / "sass").read_text(errors="replace")


def _sections(elf: bytes) -> Iterator[tuple[str, bytes]]:
    (table,), (size, count, names) = struct.unpack_from("<Q", elf, 0x28), struct.unpack_from("<3H", elf, 0x3A)
    headers = [struct.unpack_from("<I20xQQ", elf, table + size * index) for index in range(count)]
    for name, offset, length in headers:
        yield _string(elf, headers[names][1] + name), elf[offset : offset + length]


def _constant_symbols(sections: list[tuple[str, bytes]]) -> Iterator[tuple[str, int]]:
    named = dict(sections)
    for name, section, offset in struct.iter_unpack("<I2xHQ8x", named[".symtab"]):
        if section < len(sections) and sections[section][0] == ".nv.constant3":
            yield _string(named[".strtab"], name), offset


def _string(data: bytes, start: int) -> str:
    return data[start : data.index(0, start)].decode(errors="replace")


def _parameters(ptx: str, entry: str, first: int) -> tuple[int, ...]:
    declared = ptx.partition(f".entry {entry}(")[2].partition(")")[0]
    offsets, end = [], 0
    for align, bits, length in re.findall(r"\.param (?:\.align (\d+) )?\.[a-z](\d+)[^,\[]*(?:\[(\d+))?", declared):
        end += -end % int(align or int(bits) // 8)
        offsets.append(first + end)
        end += int(bits) // 8 * int(length or 1)
    return tuple(offsets)


def _parse(text: str) -> tuple[tuple[Instruction, ...], dict[str, int]]:
    code: list[Instruction] = []
    labels: dict[str, int] = {}
    line, settled = 0, False
    for item in _ITEM.finditer(text):
        if item["label"]:
            labels[item["label"]] = len(code)
        elif item["file"]:  # an inlined call lists its places from the inside out; take the user's innermost
            if not settled and Path(item["file"]).name == listing.FILE:
                line, settled = int(item["line"]), True
        else:
            code.append(_instruction(item, line))
            settled = False
    return tuple(code), labels


def _instruction(item: re.Match[str], line: int) -> Instruction:
    name, *modifiers = item["opcode"].split(".")
    uniform, rest = name in _UNIFORM, item["rest"]
    name = name[1:] if uniform else name
    labels = re.findall(r"`\(([^)]+)\)", rest) + re.findall(r"\.L_x_\d+", rest.partition("BRANCH_TARGETS")[2])
    operands = [_operand(text) for text in re.split(r"[,\s]+", _ANNOTATION.sub("", rest)) if text]
    targets, sources = _split(name, modifiers, operands)
    control = int(item["control"], 16) >> 41
    return Instruction(
        address=int(item["address"], 16),
        line=line,
        name=name,
        modifiers=tuple(modifiers),
        uniform=uniform,
        guard=_operand(item["guard"]) if item["guard"] else None,
        targets=tuple(targets),
        sources=tuple(sources),
        width=next((_WIDTHS[each] for each in modifiers if each in _WIDTHS), 4),
        labels=tuple(labels),
        stall=control & 15,
        sets=None if (scoreboard := control >> 5 & 7) == 7 else scoreboard,
        waits=control >> 11 & 63,
    )


def _split(name: str, modifiers: list[str], operands: list[Operand]) -> tuple[list[str], list[Operand]]:
    """Separate what an instruction writes from what it reads."""
    if name == "BAR" and "RED" in modifiers:
        return [BARRIER_RESULT], operands
    if name == "B2R":
        return [operand.name for operand in operands], []
    if name in _NO_RESULT:
        return [], operands
    if name in ("R2P", "R2UP"):
        mask = int(operands[2].name, 16) if len(operands) > 2 else 0x7F
        return [f"{operands[0].name[:-1]}{bit}" for bit in range(7) if mask >> bit & 1], operands[1:]
    if name in _ONLY_PREDICATES:
        count = 1 if name == "FCHK" else 2
        return [operand.name for operand in operands[:count]], operands[count:]
    targets, rest, has_register = [], list(operands), False
    while len(rest) > 1 and (rest[0].kind == "predicate" or (rest[0].kind == "register" and not has_register)):
        first = rest.pop(0)
        has_register |= first.kind == "register"
        targets += [following(first.name, n) for n in range(_words(name, modifiers) if first.kind == "register" else 1)]
    return targets, rest


def _words(name: str, modifiers: list[str]) -> int:
    """Count the registers of an instruction's result."""
    if name in ("I2F", "F2I", "F2F", "FRND"):
        formats = [each for each in modifiers if re.fullmatch(r"[US]\d+" if name == "F2I" else r"B?F\d+", each)]
        return 2 if formats and formats[0].endswith("64") else 1
    if name == "LDSM":
        return int(modifiers[-1]) if modifiers[-1] in ("2", "4") else 1
    if name in ("HMMA", "IMMA", "DMMA"):
        return 2 if modifiers[1] == "F16" or modifiers[0] == "8816" else 4
    if name in ("DADD", "DMUL", "DFMA") or "WIDE" in modifiers or (name == "CS2R" and "32" not in modifiers):
        return 2
    if name.startswith(("LD", "ATOM")):
        return 4 if "128" in modifiers else 2 if {"64", "F64", "S64", "U64"} & set(modifiers) else 1
    return 1


@functools.cache
def following(register: str, step: int = 1) -> str:
    """Name the register `step` after this one."""
    if not step or register.endswith("Z"):
        return register
    prefix = register.rstrip("0123456789")
    return f"{prefix}{int(register[len(prefix) :]) + step}"


@functools.lru_cache(maxsize=1 << 14)
def _operand(text: str) -> Operand:
    if re.fullmatch(r"[-+]?(0x[0-9a-f]+|\d[\d.e+-]*|INF|[QS]NAN)", text):
        return Operand("number", text)
    sign = text[0] if text[0] in "-~!" else ""
    absolute, body = "|" in text, text[len(sign) :].replace("|", "")
    if found := re.fullmatch(r"(?:c\[(\w+)\]|desc\[\w+\])?\[([^\]]*)\]((?:\.\w+)*)", body):
        parts = [_operand(part) for part in found[2].split("+") if part]
        offset = sum(int(part.name, 16) for part in parts if part.kind == "number")
        terms = tuple(part for part in parts if part.kind == "register")
        suffixes = tuple(found[3].split(".")[1:])
        return Operand(
            "constant" if found[1] else "memory", "", sign, absolute, suffixes, int(found[1] or "0", 16), offset, terms
        )
    name, *others = body.split(".")
    if re.fullmatch(r"U?R(\d+|Z)", name):
        return Operand("register", name, sign, absolute, tuple(others))
    if re.fullmatch(r"U?P[0-6T]", name):
        return Operand("predicate", name, sign)
    return Operand("other", body)

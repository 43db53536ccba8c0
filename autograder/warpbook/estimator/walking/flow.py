"""A kernel's control flow: its basic blocks, its loops, and which instructions an address or a branch depends on."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from warpbook.estimator.walking.operations import OPERATIONS, Operation
from warpbook.estimator.walking.registers import FIXED, Reads
from warpbook.estimator.walking.sass import Instruction, Kernel, Operand, following

Space = Literal["global", "shared", "local", "generic"]
SPACES: dict[str, Space] = {
    **dict.fromkeys(("LDG", "STG", "RED", "REDG", "ATOMG", "LDGSTS"), "global"),
    **dict.fromkeys(("LDS", "STS", "ATOMS", "LDSM", "STSM"), "shared"),
    **dict.fromkeys(("LDL", "STL"), "local"),
    **dict.fromkeys(("LD", "ST", "ATOM"), "generic"),
}
STORES = {"STG", "STS", "STL", "ST", "STSM"}
ATOMICS = {"RED", "REDG", "ATOMG", "ATOMS", "ATOM"}
_JUMPS = {"BRA", "BRX", "BRXU", "JMP", "CALL", "RET", "EXIT", "BPT"}
# The maths library's routines for denormal, huge and infinite operands.
_RARE = ("slowpath", "mediumpath", "f64_full")


@dataclass(eq=False)
class Block:
    """Instructions that run one after another, up to a jump or a barrier."""

    code: tuple[Instruction, ...]
    conditions: tuple[Operand, ...] = ()  # all must hold for the last instruction to jump
    jumps: list["Block"] = field(default_factory=list)  # none if the jump ends the thread or its routine
    onward: "Block | None" = None  # where a thread goes that does not jump, or that returns from a call
    callee: "Block | None" = None
    steps: tuple[Instruction, ...] = ()  # its code, with a move after each spill and each reload
    walked: tuple[Instruction, ...] = ()  # those that compute something needed, or use memory
    needs: frozenset[str] = frozenset()  # the registers whose values matter on entry

    @property
    def successors(self) -> list["Block"]:
        return [*self.jumps, self.onward] if self.onward else self.jumps


@dataclass(eq=False)
class Loop:
    header: Block
    body: list["Block | Loop"]  # the header first; each part comes after those that lead to it
    blocks: frozenset[Block]

    @functools.cached_property
    def exits(self) -> list[Block]:
        """The blocks from which a thread can leave."""
        leaving = (
            block
            for block in self.blocks
            if not self.blocks.issuperset(block.successors) or (block.conditions and not block.jumps)
        )
        return sorted(leaving, key=lambda block: block.code[0].address)

    @functools.cached_property
    def code(self) -> list[Instruction]:
        """The instructions outside any inner loop."""
        return [each for part in self.body if isinstance(part, Block) for each in part.steps]


class Flow:
    def __init__(self, kernel: Kernel) -> None:
        self.blocks = _basic_blocks(kernel)
        self.entry = self.blocks[0]
        starts = {self.entry, *(block.callee for block in self.blocks if block.callee)}
        self.routines = {start: _nest(start, set(self.blocks)) for start in starts}
        self._spills = _spills(self.blocks)
        for block in self.blocks:
            block.steps = tuple(step for each in block.code for step in (each, *self._spills.get(each, ())))
        self.deciding = self._slice(addresses=False)  # what a branch depends on
        self.needed = self._slice(addresses=True)
        for block in self.blocks:
            block.walked = tuple(each for each in block.steps if each in self.needed or accesses_memory(each))

    def _slice(self, addresses: bool) -> set[Instruction]:
        """Find the instructions whose results matter, by going backwards from branches, and maybe from addresses."""
        needed: set[Instruction] = set()
        spaces: set[Space] = set()  # those from which a value that matters is loaded
        returns = [block.onward for block in self.blocks if block.callee and block.onward]
        before = None
        while before != (state := (len(needed), sum(len(block.needs) for block in self.blocks))):
            before = state
            for block in reversed(self.blocks):
                last = block.code[-1]
                after = returns if last.name == "RET" else []
                after = [*after, *block.successors, *filter(None, [block.callee])]
                live = {name for each in after for name in each.needs} | {each.name for each in block.conditions}
                if last.name.startswith("BRX"):
                    live.add(last.sources[0].name)
                for each in reversed(block.steps):
                    space = SPACES.get(each.name)
                    written = "shared" if each.name == "LDGSTS" else space if each.name in STORES | ATOMICS else None
                    matters = not live.isdisjoint(each.targets) or (written in spaces and written != "global")
                    if matters and each not in self._spills:
                        needed.add(each)
                        if space and each.targets and "CAST" not in each.modifiers:
                            spaces |= {"shared", "local", "generic"} if space == "generic" else {space}
                            spaces |= {"generic"} if space != "global" else set()
                        if not each.guard:
                            live.difference_update(each.targets)
                        live |= value_reads(each) | address_reads(each)
                    elif addresses and accesses_memory(each):
                        live |= address_reads(each)
                    live.difference_update(FIXED)
                block.needs |= live
        return needed


@functools.lru_cache(maxsize=64)
def flow_of(kernel: Kernel) -> Flow:
    with np.errstate(all="ignore"):
        return Flow(kernel)


def accesses_memory(i: Instruction) -> bool:
    """Say whether an instruction's cost depends on its addresses."""
    indexed = i.name == "LDC" and any(term.name[0] == "R" and term.name != "RZ" for term in i.sources[0].terms)
    return indexed or i.name in SPACES


def stored(i: Instruction) -> list[Operand]:
    """List the registers that a store or an atomic takes its values from."""
    return [each for each in i.sources if each.kind == "register"]


@functools.lru_cache(maxsize=1 << 15)
def address_reads(i: Instruction) -> frozenset[str]:
    reads = Reads()
    places = [each for each in i.sources if each.kind in ("memory", "constant")]
    for operand in places:
        wide = SPACES.get(i.name) in ("global", "generic") and operand is places[-1]
        (reads.pointer if wide else reads.offset)(operand)
    guards = [i.guard, *(each for each in i.sources if each.kind == "predicate" and i.name in SPACES)]
    return frozenset(reads.names | {each.name for each in guards if each})


@functools.lru_cache(maxsize=1 << 15)
def value_reads(i: Instruction) -> frozenset[str]:
    if i.name in SPACES:
        data = [] if "CAST" in i.modifiers else stored(i)[:1]
        return frozenset(following(each.name, word) for each in data for word in range(max(1, i.width // 4)))
    reads = Reads()
    if operation := operation_of(i):
        operation(i, reads)
    return frozenset(reads.names)


@functools.lru_cache(maxsize=1 << 15)
def operation_of(i: Instruction) -> Operation | None:
    """Find what computes an instruction. There is none if its name, or its form, is not a known one."""
    try:
        results = OPERATIONS[i.name](i, Reads())
    except (LookupError, ValueError, StopIteration):
        return None
    return OPERATIONS[i.name] if len(results) >= len(i.targets) else None


def _spills(blocks: list[Block]) -> dict[Instruction, tuple[Instruction, ...]]:
    """Give each use of local memory a move from or to a register of its own, if all of them have fixed places."""
    code = [each for block in blocks for each in block.code]
    local = [each for each in code if SPACES.get(each.name) in ("local", "generic")]
    fixed = all([term.name for term in each.sources[0].terms] == ["R1"] and each.width >= 4 for each in local)
    if not fixed or any("R1" in each.targets for block in blocks[1:] for each in block.code):
        return {}
    moves: dict[Instruction, tuple[Instruction, ...]] = {}
    for each in local:
        place = f"S{each.sources[0].offset % (1 << 24) // 4}"
        if each.name == "LDL":
            targets, source = each.targets, Operand("register", place)
        else:
            targets, source = tuple(following(place, word) for word in range(each.width // 4)), stored(each)[0]
        moves[each] = (replace(each, name="MOV", targets=targets, sources=(source,)),)
    return moves


def _basic_blocks(kernel: Kernel) -> list[Block]:
    code, labels = kernel.code, kernel.labels
    jumps = [place for place, each in enumerate(code) if each.name in _JUMPS]
    starts = {0, *(place + 1 for place in jumps)}
    starts |= {place + 1 for place, each in enumerate(code) if each.name == "BAR"}
    starts |= {labels[label] for place in jumps for label in code[place].labels if label in labels}
    cuts = sorted(start for start in starts if start < len(code))
    blocks = {start: Block(code[start:end]) for start, end in zip(cuts, [*cuts[1:], len(code)], strict=True)}
    for start, block in blocks.items():
        last, onward = block.code[-1], blocks.get(start + len(block.code))
        if last.name not in _JUMPS:
            block.onward = onward
            continue
        if "DIV" in last.modifiers:  # taken only if the warp has not come together again
            block.onward = onward
            continue
        conditions = (last.guard, *(each for each in last.sources if each.kind == "predicate"))
        block.conditions = tuple(each for each in conditions if each and (each.name not in FIXED or each.sign))
        targets = [blocks[labels[label]] for label in last.labels if labels.get(label) in blocks]
        if last.name == "CALL" and not (targets and last.labels[0].startswith(".L_")):
            block.callee, block.onward = targets[0] if targets else None, onward
            block.conditions = block.conditions if targets else ()
        else:
            block.jumps = [] if last.name == "RET" else targets
            block.onward = onward if block.conditions else None
    for block in blocks.values():
        if block.conditions and len(block.jumps) == 1 and block.onward:
            if _is_rare(block.onward):
                block.conditions, block.onward = (), None
            elif _is_rare(block.jumps[0]):
                block.conditions, block.jumps = (), []
    return list(blocks.values())


def _is_rare(block: Block) -> bool:
    last = block.code[-1]
    only_calls = all(each.name in ("MOV", "IMAD", "CALL", "LOP3", "IADD3", "VIADD", "BSSY") for each in block.code)
    return bool(block.callee) and only_calls and any(word in last.labels[0] for word in _RARE)


def _nest(start: Block, among: set[Block], header: Block | None = None) -> list[Block | Loop]:
    """Order the blocks that `start` reaches, with each cycle as one Loop. Jumps back to `header` are left out."""
    parts: list[Block | Loop] = []
    for first, *others in reversed(list(_components(start, among - {header}))):
        if first is header or not (others or first in first.successors):
            parts.append(first)
        else:
            inside = {first, *others}
            parts.append(Loop(first, _nest(first, inside, first), frozenset(inside)))
    return parts


def _components(start: Block, among: set[Block]) -> Iterator[list[Block]]:
    """Find strongly connected components by Tarjan's algorithm, the last first. Each begins with its entry."""
    number, low, stack = {start: 0}, {start: 0}, [start]
    path = [(start, iter(start.successors))]
    while path:
        block, unseen = path[-1]
        for other in unseen:
            if other in among and other not in number:
                number[other] = low[other] = len(number)
                stack.append(other)
                path.append((other, iter(other.successors)))
                break
            if other in among and other in low:
                low[block] = min(low[block], number[other])
        else:
            path.pop()
            if low[block] < number[block]:
                low[path[-1][0]] = min(low[path[-1][0]], low[block])
            else:
                component = stack[stack.index(block) :]
                del stack[-len(component) :]
                for each in component:
                    del low[each]
                yield component

"""What an estimate says about a bottleneck, and about what it had to assume."""

from collections.abc import Callable, Sequence

from warpbook import dtypes
from warpbook.compiler.cards import Card
from warpbook.compiler.listing import Listing
from warpbook.estimator.kernels import Launch
from warpbook.estimator.units import Unit
from warpbook.estimator.walking.contents import CONSTANT, SMALL, Buffer
from warpbook.estimator.walking.walk import UNKNOWN_INSTRUCTION, Assumption

TOO_FEW_BLOCKS, UNFINISHED_LOOP = "too few blocks", "unfinished loop"
_NEARLY_FULL = 0.9  # of the warps that a multiprocessor can hold

_EXPLANATIONS: dict[Unit, str] = {
    "instruction issue": "The multiprocessors cannot start instructions any faster. Run fewer for each result: "
    "work out indices once, unroll loops, and keep every lane of a warp busy.",
    "FP32": "The units that multiply and add are busy all the time. They multiply integers too.",
    "FP16": "The units that multiply and add in half precision are busy all the time.",
    "FP64": "Double precision is slower than single. A literal such as 0.5, with no f, makes its expression double.",
    "integer": "The integer units are busy with indices, comparisons and logic.",
    "special functions": "Square roots, exponentials, divisions and conversions between types share a few slow units.",
    "tensor cores": "The tensor cores are busy all the time.",
    "L1 and shared memory": "Every load, store and shuffle passes through one pipe on its multiprocessor, at most 128 "
    "bytes at a time. Use each loaded value more often, from a register.",
    "constant memory": "Constant memory serves a warp one address at a time. It suits values that all lanes share.",
    "barriers": "A multiprocessor takes a warp through __syncthreads() in about two clocks. Do more between barriers, "
    "or use shuffles within a warp.",
    "L2": "What misses L1, and every store, travels to L2 in sectors of 32 bytes. Use whole sectors, and reuse data "
    "within a block.",
    "DRAM": "The card's memory cannot move data any faster. Only moving fewer bytes helps.",
    "atomics": "Atomics are done in L2, and those on one address wait for each other. Add up within a warp or a block "
    "first.",
    "block starts": "The card cannot start blocks any faster. Give each block more work.",
    "latency": "Warps wait for results, and there are too few others to run meanwhile. Keep more warps on each "
    "multiprocessor, or start several loads before using the first.",
    "launches": "Each launch costs microseconds, however little it does. Do more in each.",
    "host copies": "The link to the host is far slower than the card's memory. Keep the data on the card.",
}
_LIMITS = {
    "threads": "the size of a block",
    "blocks": "the limit on its blocks",
    "registers": "the registers that a thread uses",
    "shared memory": "the shared memory that a block uses",
}


def bottleneck(unit: Unit, launch: Launch | None, card: Card) -> tuple[str, str]:
    """Name a bottleneck and explain it. `launch` is the one that keeps the unit busiest."""
    if launch and launch.walked.unfinished:
        return UNFINISHED_LOOP, (
            "A loop or a recursion had not ended when the estimate left it, so the bars show only its start. Check "
            "that each turn brings it nearer to its end. If only data can end it, pass arrays with real values."
        )
    if launch and 2 * launch.blocks <= card.multiprocessors and unit not in ("launches", "atomics", "DRAM"):
        blocks = f"{launch.blocks} block{'s' * (launch.blocks > 1)}"
        return TOO_FEW_BLOCKS, (
            f"A block runs on one multiprocessor, and the grid has {blocks} for the card's {card.multiprocessors}, "
            "so most of the card is idle. Split the work among more blocks."
        )
    text = _EXPLANATIONS[unit]
    if unit == "latency" and not launch:
        text = "A small copy or product waits for memory, and cannot fill the card. Do more in each."
    elif unit == "latency" and launch:
        warps, most = launch.resident * launch.walked.sample.warps, card.architecture.warps
        reason = (
            "the size of the grid"
            if launch.resident < launch.occupancy.blocks
            else _LIMITS[launch.occupancy.limited_by]
        )
        if warps >= _NEARLY_FULL * most:
            text = (
                f"Warps wait for results, though a multiprocessor already holds {warps} of a possible {most}. Give "
                "each thread more work that does not wait, as by starting several loads before using the first."
            )
        else:
            text += f" A multiprocessor holds {warps} of a possible {most} warps here, because of {reason}."
    return unit, text


def assumptions(
    found: Sequence[Assumption], kernel: str, listing: Listing, buffer: Callable[[int], Buffer]
) -> list[str]:
    """Put a walk's assumptions in words, with one sentence for all those about one array."""
    first: dict[tuple[str, int], Assumption] = {}
    for each in found:
        first.setdefault(("" if each.cause in ("branch", "address") else each.cause, each.region), each)
    sure = all(each.cause in ("outside", "call") for each in found)
    return [_sentence(each, f"{listing.place(each.line)} of {kernel}", buffer, sure) for each in first.values()]


def already_on_card(names: Sequence[str]) -> str:
    listed = " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))
    return f"The time has no copy from the host for {listed}, taken to be on the card already."


def _sentence(assumption: Assumption, where: str, buffer: Callable[[int], Buffer], sure: bool) -> str:
    match assumption.cause:
        case "outside":
            array = buffer(assumption.region)
            return (
                f"An index on {where} {'is' if sure else 'may be'} outside {array.name}, which has "
                f"{array.nbytes // array.dtype.itemsize:,} elements. It was wrapped into the array, so the time may be "
                "far off. Check the sizes and the bounds."
            )
        case "unfinished":
            return f"The loop or recursion on {where} had not ended when it was left, so the time may be far longer."
        case "to its bound":
            return f"Threads that were still in the loop on {where} after many turns go on until its counter ends it."
        case "waits":
            return f"The loop on {where} waits for another thread, and that wait takes no time."
        case "call":
            return f"The call on {where}, to printf or malloc or through a pointer, takes no time."
    subject = f"{'A branch' if assumption.cause == 'branch' else 'An address'} on {where} depends on"
    if assumption.region == UNKNOWN_INSTRUCTION:
        return f"{subject} a result that the estimate does not compute. It was taken to be random."
    if assumption.region == CONSTANT:
        return f"{subject} constant memory whose values are not known. It was taken to hold its initial values."
    array = buffer(assumption.region)
    taken = "random"
    if dtypes.kind(array.dtype) == "f":
        taken = "random, with a mean of 0 and a deviation of 1"
    elif array.dtype.itemsize >= 4 and assumption.cause == "branch":
        taken = f"random, from 0 to {SMALL - 1}"
    return f"{subject} {array.name}, whose values are not known. They were taken to be {taken}."

"""What an estimate says is wasteful about one instruction."""

from warpbook.estimator.walking.contents import CONSTANT, LOCAL, SHARED
from warpbook.estimator.walking.memory import Accesses
from warpbook.estimator.walking.registers import WARP
from warpbook.estimator.walking.requests import SECTOR
from warpbook.estimator.walking.sass import Instruction


def pattern_of(accesses: Accesses) -> str:
    """Say what is wasteful about an instruction's addresses, if anything."""
    requests = max(1, accesses["requests"])
    if accesses.region == LOCAL:
        return "spilled registers, or an array indexed at run time, live in local memory"
    if accesses.region == CONSTANT:
        each = accesses["wavefronts"] / requests
        return f"a warp reads {each:.3g} addresses of constant memory, one after another" if each >= 2 else ""
    if accesses.region == SHARED:
        ways = accesses["wavefronts"] / max(1, accesses["best"])
        if accesses.kind == "atomic":
            return f"{ways:.3g} lanes of a warp update one bank, one after another" if ways >= 2 else ""
        return f"bank conflicts: {ways:.3g} passes where one would do" if ways >= 1.75 else ""
    used = accesses["bytes"] / max(1, accesses["sectors"] * SECTOR)
    if used > 0.5 or accesses["sectors"] < 2 * requests:
        return ""
    if accesses.kind != "store" and accesses["sectors"] * SECTOR <= requests * WARP * accesses.instruction.width:
        return ""  # no more sectors than a coalesced warp's, as when the lanes of each row share an address
    verb = "writes" if accesses.kind == "store" else "uses"
    each = accesses["sectors"] / requests
    return f"not coalesced: a warp touches {each:.3g} sectors, and {verb} {used:.0%} of their bytes"


def wait_for(i: Instruction) -> str:
    if i.name in ("LDG", "LD", "LDGSTS"):
        return "waits for a load from global memory"
    names = {
        "LDS": "shared memory",
        "LDL": "local memory",
        "BAR": "a barrier",
        "ATOMG": "an atomic",
        "SHFL": "a shuffle",
    }
    return f"waits for {names[i.name]}" if i.name in names else "each instruction waits for an earlier one"

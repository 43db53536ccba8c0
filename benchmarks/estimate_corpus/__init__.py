"""The kernels and plans on which `warpbook.estimate` is judged: families of versions of one job, good and bad.

A case allocates nothing, so the same definition is timed on a GPU and estimated without one.
"""

from estimate_corpus import computing, labs, moving
from estimate_corpus.cases import Case, digest, held_out

__all__ = ["Case", "corpus", "digest", "held_out"]


def corpus(small: bool = False) -> list[Case]:
    """Every case, at its full size or at one that the emulator can run."""

    def size(full: int, little: int) -> int:
        return little if small else full

    return [case for part in (moving, computing, labs) for families in part.FAMILIES for case in families(size)]

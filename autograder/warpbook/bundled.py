"""Where the folders that ship beside the package are: in a checkout, or next to an installed wheel's package."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
IN_CHECKOUT = PACKAGE.parent.name == "autograder"


def _beside_package(name: str) -> Path:
    return PACKAGE.parents[1] / name if IN_CHECKOUT else PACKAGE.parent / f"warpbook_{name}"


DATA = _beside_package("data")
SOLUTIONS = _beside_package("solutions")  # absent from the install that students get

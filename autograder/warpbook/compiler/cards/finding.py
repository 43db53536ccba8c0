"""Finds the card that `card=` names, and reads a card's file."""

import functools
import math
import os
import re
from pathlib import Path

from warpbook.compiler.cards.data_sheets import SHEETS, from_data_sheet
from warpbook.compiler.cards.figures import Card
from warpbook.compiler.interface import Properties
from warpbook.errors import UsageError
from warpbook.model import read_versioned

DEFAULT = "H200"
SUFFIX = ".card.json"
FOLDER = "cards"  # of a course: each release of a lab gets the cards that are in it
_MAX_BYTES = 1 << 20
# What the driver adds to a name. It leaves "PCIe", "NVL" and "Laptop", which are other cards.
_AROUND_A_NAME = re.compile(r"\b(nvidia|geforce|tesla|generation|\d{1,4} ?gb|hbm\w*|sxm\d*)\b", re.IGNORECASE)
_ADVICE = "Get the file again from your course, or write it again with `warpbook calibrate`."


@functools.cache
def built_in() -> dict[str, Card]:
    """The cards that come with warpbook, by name. The measured ones are first."""
    files = reversed(_files_in(Path(__file__).parent))
    cards = {card.name: card for card in map(read_card, files)}
    return cards | {name: from_data_sheet(name, cards[DEFAULT]) for name in SHEETS if name not in cards}


def find_card(card: Card | str | os.PathLike[str] = DEFAULT) -> Card:
    """Return a card, given its name or its file. A NAME.card.json in the working folder comes before a built-in one."""
    if isinstance(card, Card):
        return card
    if isinstance(card, os.PathLike) or (isinstance(card, str) and card.lower().endswith(".json")):
        return read_card(Path(card))
    shipped = {path.name.removesuffix(SUFFIX): path for path in _files_in(Path())}
    if isinstance(card, str):
        cards: list[tuple[str, Path | Card]] = [*shipped.items(), *built_in().items()]
        for key in (_key(card), _key(_AROUND_A_NAME.sub("", card))):
            for name, each in cards:
                if _key(name) == key:
                    found = each if isinstance(each, Card) else read_card(each)
                    if key == _key(card) or _has_its_memory(found, card):
                        return found
    known = ", ".join(dict.fromkeys([*shipped, *built_in()]))
    raise UsageError(
        f"There is no card named {card!r:.80}. The cards are: {known}. "
        f"For another, run `warpbook calibrate` on it, and put the NAME{SUFFIX} that it writes beside the notebook."
    )


def default_card(gpu: Properties | None) -> Card:
    """Return the card that is like this GPU, or else the first in the working folder, or else the built-in default."""
    shipped = [read_card(path) for path in _files_in(Path())]
    alike = [card for card in (*shipped, *built_in().values()) if gpu and is_like(card, gpu)]
    return next(iter([*alike, *shipped]), built_in()[DEFAULT])


def is_like(card: Card, gpu: Properties) -> bool:
    """Whether a card's figures are those of this GPU. Only the size of its memory tells an H100 from an H200."""
    same_chip = (card.compute_capability, card.multiprocessors) == (gpu.compute_capability, gpu.multiprocessors)
    return same_chip and math.isclose(card.memory_bytes, gpu.memory_bytes, rel_tol=0.25)


def read_card(path: Path) -> Card:
    """Read a card's file. Raises UsageError if it is missing or not valid."""
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot read the card {path}: {error.strerror}.") from None
    if len(data) > _MAX_BYTES:
        raise UsageError(f"{path} is over {_MAX_BYTES >> 20} MB, so it is not a card. {_ADVICE}")
    try:  # an editor on Windows may have saved it with a byte order mark
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(f"The card {path} is not text in UTF-8. {_ADVICE}") from None
    return read_versioned(Card, text, f"The card {path}", _ADVICE, strict=True)


def card_files(folder: Path) -> dict[str, bytes]:
    """The content of each card's file in a folder, by the file's name. Raises UsageError if one is not valid."""
    for path in (files := _files_in(folder)):
        read_card(path)
    return {path.name: path.read_bytes() for path in files}


def _files_in(folder: Path) -> list[Path]:
    return sorted(folder.glob(f"[!.]*{SUFFIX}"))  # a Mac leaves a ._NAME beside a file that it copies


def _has_its_memory(card: Card, name: str) -> bool:
    """Whether a card has the gigabytes in a name, if that gives any. An A100 of 80 GB is faster than one of 40."""
    sizes = re.findall(r"\b(\d{1,4}) ?gb\b", name.lower())
    return all(math.isclose(card.memory_bytes, int(size) << 30, rel_tol=0.25) for size in sizes)


def _key(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).lower()

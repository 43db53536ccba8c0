"""Where each cell of a lab goes in a student's notebook, when some are missing or have moved."""

from warpbook.course.cells import Cell, role

Place = tuple[int, int, int]  # the index of a submitted cell; before it, at it or after it; the index in the lab
BEFORE, AT, AFTER = -1, 0, 1


def all_places(lab: list[Cell], found: dict[int, Place], count: int) -> dict[int, Place]:
    """Where each cell of the lab goes. Cells stay where the student has them, unless a check would suffer."""
    places = dict(found)
    # A missing check goes as late as it can, below any cell of the student's that stands in for the answer.
    below = count
    for slot in reversed(range(len(lab))):
        if slot in found:
            below = found[slot][0]
        elif role(lab[slot]) == "check":
            places[slot] = (below, BEFORE, slot)
    # Any other missing cell goes as early as it can, so that it replaces nothing that the student defines.
    above: Place = (-1, AFTER, 0)
    needed = above  # the last of the answers and checks so far
    for slot, cell in enumerate(lab):
        if slot not in places:
            places[slot] = _just_after(above, slot)
        if role(cell) == "check" and places[slot] < needed:
            places[slot] = _just_after(needed, slot)
        if role(cell) in ("answer", "check"):
            needed = max(needed, places[slot])
        above = places[slot]
    # Locked code sets up what follows it.
    first = (count, AFTER, 0)
    for slot in reversed(range(len(lab))):
        if role(lab[slot]) == "locked" and places[slot] > first:
            places[slot] = (first[0], min(first[1], BEFORE), slot)
        if lab[slot]["cell_type"] == "code":
            first = min(first, places[slot])
    return places


def _just_after(place: Place, slot: int) -> Place:
    return place[0], BEFORE if place[1] == BEFORE else AFTER, slot

"""Hold course.toml to the course. A misspelt name would otherwise change grades without a word."""

import difflib
from collections.abc import Collection

from warpbook.course.database import Database
from warpbook.course.editions import released_labs
from warpbook.course.labfiles import lab_names
from warpbook.course.layout import SETTINGS, Course
from warpbook.course.policy.roster import has_roster, load_roster
from warpbook.course.records import Edition
from warpbook.errors import UsageError


def require_fit(course: Course, database: Database, edition: Edition) -> None:
    """Every lab that is named exists, and so does every cell of this lab's checkpoints."""
    settings, labs = course.settings, {*lab_names(course.solutions), *released_labs(database)}
    named = {f"labs.{lab}": [lab] for lab in settings.labs}
    named |= {f"teams.{name}.labs": list(team.labs or ()) for name, team in settings.teams.items()}
    faults = [
        f"{where}: there is no lab called {lab!r}.{_guess(lab, labs)}"
        for where, listed in named.items()
        for lab in listed
        if lab not in labs
    ]
    scored = [cell["id"] for cell in edition.scored]
    faults += [
        f"labs.{edition.lab}.checkpoints.{name}.cells: the lab has no points under {cell!r}. "
        f"Choose from: {', '.join(scored)}."
        for name, checkpoint in settings.lab(edition.lab).checkpoints.items()
        for cell in checkpoint.cells
        if cell not in scored
    ]
    if faults:
        raise UsageError("\n".join(f"{course.root / SETTINGS}: {fault}" for fault in faults))


def doubts(course: Course, database: Database, lab: str) -> list[str]:
    """What may be right, such as a student who has not enrolled yet, but is more often a slip."""
    settings, rules = course.settings, course.settings.lab(lab)
    teams = {name: team for name, team in settings.teams.items() if team.works_on(lab)}
    roster, enrolled = load_roster(database), has_roster(database)
    found = [
        f"{SETTINGS}: {member}, of the team {name}, is not on the roster.{_guess(member, roster)}"
        for name, team in teams.items()
        for member in team.members
        if enrolled and member not in roster
    ]
    known = {*roster, *course.submitters(lab), *teams, *(member for team in teams.values() for member in team.members)}
    found += [
        f"{SETTINGS}: {name} has an extension for {lab}, but is no known student or team.{_guess(name, known)}"
        for dated in (rules, *rules.checkpoints.values())
        for name in dated.extensions
        if name not in known
    ]
    query = "SELECT 1 FROM assignment WHERE name = ? AND duedate IS NOT NULL AND name NOT IN "
    if not rules.dated and database.execute(f"{query} (SELECT lab FROM warpbook_dated)", (lab,)).fetchone():
        found.append(f"{lab} has a due date in formgrader, but late credit goes by {SETTINGS}, which has none.")
    return list(dict.fromkeys(found))


def _guess(name: str, known: Collection[str]) -> str:
    numbered = [each for each in sorted(known) if each.startswith(f"{name.zfill(2)}-")]
    near = numbered or difflib.get_close_matches(name.lower(), known, n=1)
    return f" Did you mean {near[0]}?" if near else ""

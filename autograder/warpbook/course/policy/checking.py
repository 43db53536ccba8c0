"""Check the names in course.toml against the course. A misspelt name would otherwise change grades silently."""

import difflib
from collections.abc import Collection

from warpbook.course.gradebook.connection import Database
from warpbook.course.gradebook.models import Edition
from warpbook.course.gradebook.releases import released_labs
from warpbook.course.layout import Course
from warpbook.course.policy.owners import holders_of, not_as_graded, submitters_of
from warpbook.course.policy.roster import has_roster, load_roster
from warpbook.course.policy.students import login_of
from warpbook.course.settings.policy import TEAM
from warpbook.errors import UsageError
from warpbook.labformat.cells import RANKING
from warpbook.labformat.lab_files import SETTINGS, lab_names


def require_fit(course: Course, database: Database, edition: Edition) -> None:
    """Refuse settings that name a lab, or a cell of this lab's checkpoints, that does not exist."""
    settings, labs = course.settings, {*lab_names(course.solutions), *released_labs(database)}
    others = {name for name in settings.labs.keys() - labs if _is_assignment(course, database, name)}
    named = [(f"labs.{lab}", lab) for lab in settings.labs if lab not in others]
    named += [(f"teams.{team}.labs", lab) for lab, team in settings.team_labs.items()]
    faults = [f"{where}: there is no lab called {lab!r}.{_guess(lab, labs)}" for where, lab in named if lab not in labs]
    faults += [
        f"labs.{name}: this is an ordinary nbgrader assignment, so its dates are set in formgrader. "
        "Only `weight` and `canvas_column` go here."
        for name in sorted(others)
        if settings.labs[name].model_fields_set - {"weight", "canvas_column"}
    ]
    scored = [cell["id"] for cell in edition.scored]
    faults += [
        f"labs.{edition.lab}.checkpoints.{name}.cells: the lab has no points under {cell!r}. "
        f"Choose from: {', '.join(scored)}."
        for name, checkpoint in settings.lab(edition.lab).checkpoints.items()
        for cell in checkpoint.cells
        if cell not in scored and (cell != RANKING or settings.gpu_points)
    ]
    if faults:
        raise UsageError("\n".join(f"{course.root / SETTINGS}: {fault}" for fault in faults))


def doubts(course: Course, database: Database, lab: str) -> list[str]:
    """List settings that are likely mistakes but may be right, such as a student who has not enrolled yet."""
    settings, rules = course.settings, course.settings.lab(lab)
    teams = {name: team for name, team in settings.teams.items() if team.works_on(lab)}
    submitted, enrolled = submitters_of(course, lab), has_roster(database)
    roster = load_roster(database, with_dropped=True)
    found, joined = [], dict[str, str]()
    for name, team in teams.items():
        for member in team.members:
            login = login_of(course, member)
            if enrolled and login not in roster:
                found.append(f"{SETTINGS}: {member}, of the team {name}, is not on the roster.{_guess(member, roster)}")
            if joined.setdefault(login, name) != name:
                found.append(f"{SETTINGS}: {login} is in both {joined[login]} and {name}, by two logins. Keep one.")
    owners = (name for owner in submitted for name in holders_of(course, lab, owner))
    known = {name.removeprefix(TEAM).casefold() for name in (*roster, *owners, *teams, *joined)}
    found += [
        f"{SETTINGS}: {name} has an extension for {lab}, but is no known student or team.{_guess(name, known)}"
        for dated in (rules, *rules.checkpoints.values())
        for name in dated.extensions
        if not {name.casefold(), login_of(course, name).casefold()} & known
    ]
    if moved := not_as_graded(course, database, lab):
        found.append(
            f"{lab} was graded with other teams than {SETTINGS} now gives {', '.join(moved)}, and its grades stay. "
            f"`warpbook grade {lab} --regroup` applies the change."
        )
    query = "SELECT 1 FROM assignment WHERE name = ? AND duedate IS NOT NULL AND name NOT IN "
    if not rules.dated and database.execute(f"{query} (SELECT lab FROM warpbook_dated)", (lab,)).fetchone():
        found.append(
            f"{lab} has a due date in formgrader, but late credit goes by {SETTINGS}, which has none. "
            "To use it, press Edit and then Save in formgrader."
        )
    return list(dict.fromkeys(found))


def _is_assignment(course: Course, database: Database, name: str) -> bool:
    generated = database.execute("SELECT 1 FROM assignment WHERE name = ?", (name,)).fetchone()
    return bool(generated) or (course.root / "source" / name).is_dir()


def _guess(name: str, known: Collection[str]) -> str:
    numbered = [each for each in sorted(known) if each.startswith(f"{name.zfill(2)}-")]
    near = numbered or difflib.get_close_matches(name.lower(), known, n=1)
    return f" Did you mean {near[0]}?" if near else ""

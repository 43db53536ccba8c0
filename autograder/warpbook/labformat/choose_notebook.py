"""Choose, by content, which of a submission's files to grade."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from warpbook.labformat.cells import Notebook, is_own, role
from warpbook.labformat.parse import Submitted, Unreadable, read_notebook
from warpbook.labformat.repair import Repaired, repair
from warpbook.labformat.submission import Submission


@dataclass(frozen=True)
class Choice:
    name: str
    repaired: Repaired
    notes: tuple[str, ...]
    flags: tuple[str, ...]  # what the instructor should look at


def choose(submission: Submission, lab: str, blank: Notebook) -> Choice:
    """Choose the notebook to grade, and repair it. Raises Unreadable if there is none."""
    expected = f"{lab}.ipynb"
    found: dict[str, Repaired] = {}
    damaged, foreign = dict(submission.refused), {}
    for name, data in submission.notebooks.items():
        try:
            notebook = read_notebook(data)
        except Unreadable as error:
            damaged[name] = str(error)
            continue
        repaired = repair(notebook.cells, blank)
        if reason := _not_this_lab(notebook, repaired, lab, blank):
            foreign[name] = reason
        else:
            found[name] = repaired

    # Beside a damaged file, a blank notebook is the one that was left over, and 0 would not be the student's score.
    if not found or (damaged and not any(_work(repaired) for repaired in found.values())):
        reasons = damaged | foreign | dict.fromkeys(found, "is blank")
        raise Unreadable(_sentences(reasons) or f"The folder holds no notebook. It should hold {expected}.")

    def preference(name: str) -> tuple[int, bool, bool, int]:
        work = _work(found[name])
        return len(found[name].answered), bool(work), name == expected, sum(map(len, work))

    name = max(found, key=preference)
    notes = [] if name == expected else [f"The work was found in {name}, which is graded in place of {expected}."]
    flags = [f"{_sentences(damaged)} {name} is graded."] if damaged else []
    if rivals := [other for other in found if _work(found[other]) not in ([], _work(found[name]))]:
        most = all(preference(other)[0] < preference(name)[0] for other in rivals)
        why = "it has the most answers" if most else "it has the right name" if name == expected else "it is no shorter"
        flags.append(
            f"Different work is in {', '.join([name, *rivals])}. {name} is graded, because {why}. "
            "To have another graded, submit that one alone."
        )
    return Choice(name, found[name], (*notes, *found[name].notes), tuple(flags))


def other_lab(notebooks: Iterable[bytes], lab: str, blank: Notebook) -> str | None:
    """Return the lab that a submission's notebooks belong to, if none of them is of this one."""
    found = None
    for data in notebooks:
        with suppress(Unreadable):
            notebook = read_notebook(data)
            if not notebook.labs_named:
                continue
            if lab in notebook.labs_named or not _not_this_lab(notebook, repair(notebook.cells, blank), lab, blank):
                return None
            found = min(notebook.labs_named)[:80]
    return found


def _not_this_lab(notebook: Submitted, repaired: Repaired, lab: str, blank: Notebook) -> str | None:
    named = notebook.labs_named
    lessons = {cell["id"] for cell in blank["cells"] if role(cell) == "lesson"}
    if 2 * len(lessons & repaired.recognised) > len(lessons):
        return None
    if named and lab not in named:  # labs share the names of some exercises
        return f"is a notebook of {min(named)[:80]}, not of {lab}"
    exercises = {cell["id"] for cell in blank["cells"] if role(cell) in ("answer", "check")}
    return None if named or exercises & repaired.recognised else f"holds none of the exercises of {lab}"


def _work(repaired: Repaired) -> list[str]:
    return [cell["source"].strip() for cell in repaired.notebook["cells"] if is_own(cell)]


def _sentences(reasons: dict[str, str]) -> str:
    shown = [f"{name} {reason}." for name, reason in list(reasons.items())[:5]]
    return " ".join(shown + [f"{len(reasons) - 5} more files are left out."] * (len(reasons) > 5))

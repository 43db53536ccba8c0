"""Measuring the baselines, and the final ranking, whose points go into the gradebook all together or not at all."""

import bisect
import json
from collections.abc import Callable, Mapping
from contextlib import closing

from warpbook.course.gradebook.connection import Database, opened, transaction
from warpbook.course.gradebook.models import Edition
from warpbook.course.gradebook.ranking_results import Final, Results, load_results, save_results
from warpbook.course.gradebook.releases import load_edition
from warpbook.course.gradebook.scores import set_manual_mark
from warpbook.course.grading import batch
from warpbook.course.grading.submission import Terms
from warpbook.course.layout import Course
from warpbook.course.policy.owners import submitters_of
from warpbook.course.ranking.board import entries_of, pinned_card, ranked_exercise, records_of
from warpbook.course.ranking.measuring import TimingRequest, time_baselines, time_entry
from warpbook.course.settings.ranking import Rules, credits
from warpbook.errors import Error, UsageError
from warpbook.jobs.pool.workers import run_all
from warpbook.labformat.cells import RANKING, points
from warpbook.labformat.submission import read_submission
from warpbook.student.client.board import FLOOR


def refresh_baselines(course: Course, lab: str, options: batch.Options) -> None:
    """Measure the floor, the reference and its peers, unless that was done for this release and card."""
    with course.locked(lab), opened(course.gradebook) as database:
        edition, earlier = load_edition(database, lab), load_results(database, lab)
        ranked_exercise(edition)
        card = pinned_card(course, earlier, records_of(course, database, lab).values())
        if earlier and (earlier.final or (earlier.edition, earlier.card) == (edition.fingerprint(), card)):
            return
        save_results(
            database, lab, _measure_baselines(course, Terms.of(course, edition, options.sandbox), card, options)
        )


def finalize(course: Course, lab: str, options: batch.Options, step: Callable[[], None] = lambda: None) -> None:
    with opened(course.gradebook) as database:
        _worth(load_edition(database, lab))
    submitters = submitters_of(course, lab)
    _require_all({r.student: r.error for r in batch.grade(course, lab, submitters, options) if r.error})

    with course.locked(lab), opened(course.gradebook) as database:
        terms, rules = Terms.of(course, load_edition(database, lab), options.sandbox), course.settings.ranking
        ranked = entries_of(course, database, lab)
        card = pinned_card(course, load_results(database, lab), (entry.record for entry in ranked.values()))
        results = _measure_baselines(course, terms, card, options)
        # A notebook that cannot be read has no grade, and gets no 0 here either.
        readable = [name for name in submitters if not ranked[name].record.problem]
        submissions = (read_submission(ranked[name].folder, name) for name in readable)
        requests = (TimingRequest(terms, results.card, rules.runs, submission) for submission in submissions)
        entries, errors = {}, {}
        with closing(run_all(time_entry, requests, jobs=options.jobs, scheduler=options.scheduler)) as finished:
            for request, times in finished:
                assert not isinstance(request.entry, dict)
                if isinstance(times, Exception):
                    errors[request.entry.student] = str(times)
                else:
                    entries[request.entry.student] = Final(
                        submission=request.entry.fingerprint(), submitted=request.entry.timestamp(), times=times
                    )
                step()
        _require_all(errors)
        award(database, terms.edition, results, entries, rules)
    batch.grade(course, lab, submitters, options)  # brings the feedback up to date


def award(database: Database, edition: Edition, results: Results, entries: Mapping[str, Final], rules: Rules) -> None:
    totals = {name: sum(time.milliseconds for time in entry.times) for name, entry in entries.items() if entry.times}
    shares, worth = credits(totals, sum(results.marks[FLOOR]), rules), _worth(edition)
    final = {
        name: entry.model_copy(update={"points": round(worth * shares.get(name, 0.0), 2)})
        for name, entry in entries.items()
    }
    in_order = sorted(totals.values())
    with transaction(database):
        for name, entry in final.items():
            comment = "The entry is incorrect, so it is not ranked."
            if name in totals:
                place = 1 + bisect.bisect_left(in_order, totals[name])
                comment = f"Place {place} of {len(totals)}: {totals[name]:.3f} ms on the {results.card}."
            set_manual_mark(database, edition.lab, name, RANKING, entry.points, comment)
        save_results(database, edition.lab, results.model_copy(update={"final": final}))


def _measure_baselines(course: Course, terms: Terms, card: str, options: batch.Options) -> Results:
    lab = terms.edition.lab
    try:
        solved = json.loads((course.root / "source" / lab / f"{lab}.ipynb").read_bytes())
    except (OSError, ValueError):
        raise UsageError(f"source/{lab}/{lab}.ipynb is missing or damaged. Run `warpbook release {lab}`.") from None
    for cell in solved["cells"]:
        cell["source"] = "".join(cell["source"])
    request = TimingRequest(terms, card, course.settings.ranking.runs, solved)
    ((_, results),) = run_all(time_baselines, [request], jobs=options.jobs, scheduler=options.scheduler)
    if isinstance(results, Exception):
        raise results
    return results


def _worth(edition: Edition) -> float:
    ranked_exercise(edition)
    worth = next((points(cell) for cell in edition.scored if cell["id"] == RANKING), None)
    if worth is None:
        raise UsageError(
            f"{edition.lab} has no task cell with the grade id {RANKING!r}, so --final has no points to give. "
            "A lab that is released with gpu_points = false has none."
        )
    return worth


def _require_all(errors: Mapping[str, str]) -> None:
    if errors:
        causes = "\n".join(dict.fromkeys(errors.values()))
        raise Error(
            f"Could not measure {', '.join(sorted(errors))}, through no fault of theirs.\n{causes}\n"
            "Each entry's points depend on all the others, so none were given. Run this again."
        )

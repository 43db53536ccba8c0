"""The corpus on which the estimate is judged, its recorded times, and the scores. Nothing here needs a GPU."""

import math

import pytest
from estimate_accuracy import estimate_all
from estimate_corpus import corpus, held_out
from estimate_corpus.labs import SWEEP
from estimate_scores import Result, pick, recorded_cards, recorded_times, score

from warpbook.compiler import nvrtc

needs_nvrtc = pytest.mark.skipif(bool(nvrtc.unavailable()), reason="needs NVRTC")
on_each_timed_card = pytest.mark.parametrize(
    "card",
    [
        pytest.param(
            card, marks=pytest.mark.skipif(not recorded_times(card, True), reason="its corpus is not yet timed")
        )
        for card in ("H200", "H100")
    ],
)


@pytest.fixture(scope="module")
def cases():
    return corpus()


def test_scores_count_a_refusal_and_a_tie_as_misses():
    results = [
        Result("copy", "a", True, 1.0, 1.1, 0.9, 1.3),
        Result("copy", "b", False, 1.2, 1.0),  # too near to a for a pair
        Result("copy", "c", True, 2.0, 1.1, 0.9, 1.3),
        Result("copy", "d", False, 4.0, 4.0),
        Result("sum", "a", True, 9.0, math.nan),
    ]
    found = score(results, held_out=True)
    assert (found.cases, found.near, found.in_range, found.pairs, found.pairs_in_order) == (3, 1, 1, 4, 3)
    assert found.median_error == pytest.approx(0.45)
    assert score(results, held_out=False).pairs == 1
    assert [each.version for each in pick([results[4], results[0], results[2]])] == ["c", "a"]


def test_a_third_is_held_out_and_none_whose_time_was_published(cases):
    aside = held_out(cases)
    assert len({case.name for case in cases}) == len(cases) <= 3 * len(aside)
    assert aside == held_out(reversed(cases))
    assert not aside & {case.name for case in cases if case.published}


@pytest.mark.parametrize("card", recorded_cards())
def test_the_recorded_times_follow_the_rule(card, cases):
    aside = held_out(cases)
    published, training = {case.name for case in cases if case.published}, {case.name for case in cases} - aside
    assert published <= {name for name, _ in recorded_times(card, held_out=False)} <= training
    assert {name for name, _ in recorded_times(card, held_out=True)} <= aside


@needs_nvrtc
def test_estimates_of_the_reference_convolutions_are_near_their_op_times(cases):
    """These times were known while the estimate was written, so this guards it and does not validate it."""
    found = score(list(estimate_all((case for case in cases if case.published), "H200")), held_out=False)
    assert found.cases == 28
    assert found.median_error <= 0.15
    assert found.near >= 0.9 * found.cases
    assert found.pairs_in_order >= 0.95 * found.pairs > 0


@needs_nvrtc
@on_each_timed_card
def test_estimates_of_the_held_out_cases_are_near_and_in_order(card, cases):
    """Pairs have two held-out versions here. benchmarks/estimate_accuracy.py also pairs them with training cases."""
    aside = held_out(cases)
    found = score(list(estimate_all((case for case in cases if case.name in aside), card)), held_out=True)
    assert found.cases == len(aside)
    assert found.median_error <= 0.15
    assert found.near >= 0.9 * found.cases
    assert found.pairs_in_order >= 0.95 * found.pairs > 0


@needs_nvrtc
@pytest.mark.parametrize("layer", [1, 2])
@on_each_timed_card
def test_the_pick_in_lab_09s_sweep_is_near_the_best(card, layer, cases):
    sweep = list(estimate_all((case for case in cases if case.family == f"{SWEEP} {layer}"), card))
    chosen, best = pick(sweep)
    assert len(sweep) == 8
    assert chosen.measured <= 1.15 * best.measured

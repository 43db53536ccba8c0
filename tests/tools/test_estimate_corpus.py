"""The corpus on which the estimate is judged, its recorded times, and the scores. Nothing here needs a GPU."""

import math

import pytest
from estimate_accuracy import estimate_all
from estimate_corpus import corpus, digest, held_out
from estimate_corpus.labs import SWEEP
from estimate_scores import Result, pick, recorded_times, score

from warpbook.compiler import nvrtc
from warpbook.compiler.cards import find_card
from warpbook.estimator import estimating

needs_nvrtc = pytest.mark.skipif(bool(nvrtc.unavailable()), reason="needs NVRTC")
CARDS = ("H200", "H100")


@pytest.fixture(scope="module")
def cases():
    return corpus()


@pytest.fixture(scope="module")
def results(cases):
    """The held-out cases and the sweep. Both cards run the same code, so each launch is walked once."""
    aside, found, walks, walk = held_out(cases), {card: [] for card in CARDS}, {}, estimating.walk

    def walk_once(kernel, step, *others):
        if (key := (kernel, step.model_dump_json())) not in walks:
            walks[key] = walk(kernel, step, *others)
        return walks[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(estimating, "walk", walk_once)
        for case in (each for each in cases if each.name in aside or each.family.startswith(SWEEP)):
            walks.clear()
            for card in CARDS:
                found[card] += estimate_all([case], card)
    return found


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


@pytest.mark.parametrize("card", CARDS)
def test_the_recorded_times_follow_the_rule(card, cases):
    aside = held_out(cases)
    published, training = {case.name for case in cases if case.published}, {case.name for case in cases} - aside
    assert published <= {name for name, _ in recorded_times(card, held_out=False)} <= training
    assert {name for name, _ in recorded_times(card, held_out=True)} <= aside


def test_a_case_is_estimated_on_separate_arrays_as_it_was_timed(cases):
    y, x = next(case for case in cases if case.name == "transpose: coalesced stores").given()
    assert y.shape == x.shape and y is not x


def test_a_time_counts_only_for_the_code_that_was_timed(cases):
    plan = next(case for case in cases if case.name == "copy: float4").plan(find_card().properties)

    def edited(old, new):
        source = plan.modules[0].model_copy(update={"code": plan.modules[0].code.replace(old, new)})
        assert source != plan.modules[0]
        return digest(plan.model_copy(update={"modules": (source,)}))

    assert edited("// Kernels that", "\n// Those that") == digest(plan) != edited("n / 4", "n / 8")


@needs_nvrtc
@pytest.mark.parametrize("card", CARDS)
def test_estimates_of_the_held_out_cases_are_near_and_in_order(card, results):
    """Pairs have two held-out versions here. benchmarks/estimate_accuracy.py also pairs them with training cases."""
    found = score([each for each in results[card] if each.held_out], held_out=True)
    assert found.cases >= 60, "too many cases have changed since they were timed"
    assert found.median_error <= 0.15
    assert found.near >= 0.9 * found.cases
    assert found.pairs_in_order >= 0.95 * found.pairs > 0


@needs_nvrtc
@pytest.mark.parametrize("layer", [1, 2])
@pytest.mark.parametrize("card", CARDS)
def test_the_pick_in_lab_09s_sweep_is_near_the_best(card, layer, results):
    sweep = [each for each in results[card] if each.family == f"{SWEEP} {layer}"]
    assert len(sweep) == 8, "the sweep's kernel has changed: time it again"
    chosen, best = pick(sweep)
    assert chosen.measured <= 1.15 * best.measured

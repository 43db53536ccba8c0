"""The walk of the machine code finds the addresses and counts that the emulator finds from the source."""

import re
from pathlib import Path

import numpy as np
import pytest

import warpbook
from warpbook import cuda, estimator
from warpbook.compiler.cards import find_card
from warpbook.cuda.recorder import Blank, record
from warpbook.estimator.walking import sass
from warpbook.estimator.walking.contents import FIRST_BUFFER, SHARED, Buffer
from warpbook.estimator.walking.requests import SLOT_SHIFT
from warpbook.estimator.walking.sampling import sample_of
from warpbook.estimator.walking.walk import walk

pytestmark = pytest.mark.skipif(bool(estimator.unavailable()), reason=estimator.unavailable() or "")
INDICES = cuda.RawModule(code=Path(__file__).with_name("indices.cu").read_text())
KERNELS = cuda.RawModule(code=Path(__file__).with_name("kernels.cu").read_text())


def walked(kernel, grid, block, *arguments, card="H200"):
    card = find_card(card)
    blanks = [Blank(each.shape, each.dtype) if isinstance(each, np.ndarray) else each for each in arguments]
    plan = record(lambda *given: kernel(grid, block, given), blanks, card.properties)
    arrays = [each for each in arguments if hasattr(each, "shape")]
    buffers = {
        FIRST_BUFFER + n: Buffer("", size, np.dtype(each.dtype), None if isinstance(each, Blank) else each)
        for n, (size, each) in enumerate(zip(plan.arguments, arrays, strict=True))
    }
    return walk(sass.read_kernel(plan.modules[0], kernel.name, card.compute_capability), plan.steps[0], buffers, {})


def total(found, field, kind, region=None):
    wanted = (each for each in found.accesses if each.kind == kind)
    return sum(each[field] for each in wanted if each.region == region or (not region and each.region >= FIRST_BUFFER))


@pytest.mark.parametrize("card", ["T4", "A100", "H200"])
@pytest.mark.parametrize("name", re.findall(r"^CASE\((\w+)", INDICES.code, re.MULTILINE))
def test_it_stores_where_the_emulator_does(name, card):
    random, kernel = np.random.default_rng(0), INDICES.get_function(name)
    given = (np.full(4096, -1, np.int32), random.integers(0, 999, 128, np.int32), random.random(128, np.float32), 13, 5)
    stored = cuda.asarray(given[0])
    with cuda.checking("off"):  # threads may store to one element
        kernel((2,), (64,), (stored, *map(cuda.asarray, given[1:3]), *given[3:]))
    found = walked(kernel, (2,), (64,), *given, card=card)
    histories = (each.history for each in found.accesses if each.region == FIRST_BUFFER)
    sectors = [(pattern.traced + base // 32) % (1 << SLOT_SHIFT) for each in histories for _, pattern, base, _ in each]
    assert set(np.concatenate(sectors)) == set(np.flatnonzero(stored.get() >= 0) // 8)
    assert found.assumptions == []


@pytest.mark.parametrize("stride", [0, 1, 2, 8, 32, 33])
def test_it_counts_the_emulators_bank_conflicts(stride):
    arguments = ((2,), (64,), (np.zeros(128, np.float32), stride, 40))
    counts = warpbook.observe(KERNELS.get_function("banks"), *arguments).counts
    found = walked(KERNELS.get_function("banks"), *arguments[:2], *arguments[2])
    assert total(found, "wavefronts", "load", SHARED) == counts.shared_load_requests + counts.shared_load_conflicts


@pytest.mark.parametrize("n", [1_000_003, 3_000_000_017])
def test_a_jump_over_a_long_loop_counts_every_turn(n):
    array = Blank((n,), "float32")
    found = walked(KERNELS.get_function("looping"), (3,), (128,), array, array, n)
    assert total(found, "bytes", "load") == pytest.approx(4 * n, rel=1e-3)
    assert max(each.high for each in found.accesses) == 4 * n
    assert len(found.path) < 5000 and found.assumptions == []


def test_jumps_in_nested_loops_multiply():
    found = walked(
        KERNELS.get_function("rereads"),
        (4,),
        (64,),
        Blank((256,), "float32"),
        Blank((1 << 20,), "float32"),
        1 << 20,
        5000,
    )
    assert total(found, "bytes", "load") == pytest.approx(4 * 5000 * (1 << 20), rel=1e-4)
    assert len(found.path) < 10_000


@pytest.mark.parametrize("n", [7, 100])
def test_five_nested_loops_are_counted_in_bounded_work(n):
    found = walked(KERNELS.get_function("nested"), (1,), (32,), Blank((32,), "float32"), Blank((2000,), "float32"), n)
    assert total(found, "bytes", "load") == pytest.approx(128 * n**5, rel=1e-4)
    assert len(found.path) < 30_000 and found.assumptions == []


def test_loops_of_many_lengths_are_counted_from_the_given_values():
    starts = np.concatenate([[0], np.random.default_rng(0).integers(0, 40_000, 256).cumsum()]).astype(np.int32)
    found = walked(
        KERNELS.get_function("rows"),
        (4,),
        (64,),
        Blank((256,), "float32"),
        Blank((int(starts[-1]),), "float32"),
        starts,
    )
    assert total(found, "bytes", "load", FIRST_BUFFER + 1) == pytest.approx(4 * starts[-1], rel=0.1)


def test_a_queue_of_jobs_is_shared_with_the_blocks_that_are_not_walked():
    found = walked(
        KERNELS.get_function("queue"), (500,), (128,), Blank((1 << 22,), "float32"), np.zeros(1, np.int32), 1 << 22
    )
    assert total(found, "bytes", "store") == pytest.approx(4 << 22, rel=0.1)


@pytest.mark.parametrize(("pitch", "passes"), [(36, 4), (32, 32)])
def test_ldmatrix_and_cp_async_have_their_addresses(pitch, passes):
    found = walked(
        KERNELS.get_function("matrices"), (1,), (32,), Blank((32,), "uint32"), Blank((128,), "float32"), pitch
    )
    assert total(found, "sectors", "load") == 16
    assert total(found, "wavefronts", "load", SHARED) == total(found, "wavefronts", "store", SHARED) == passes


@pytest.mark.parametrize("grid", [(1, 1, 1), (2, 2, 2), (5, 16, 10_000), (2, 1, 9999), (1, 300, 1), (2**31 - 1, 1, 1)])
def test_a_sample_stands_for_the_whole_grid(grid):
    sample = sample_of(grid, (256, 1, 1))
    assert sample.weights.sum() == pytest.approx(np.prod(grid))
    assert len(set(sample.places)) == len(sample.places) < 20 and (np.array(sample.places) < grid).all()
    at_the_edge = sum(
        weight for place, weight in zip(sample.places, sample.weights, strict=True) if place[0] == grid[0] - 1
    )
    assert at_the_edge / np.prod(grid) == pytest.approx(1 / grid[0], abs=0.03)

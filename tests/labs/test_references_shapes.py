"""Each reference agrees with its oracle, with no fault or warning, on seeded random shapes within its limits.

WARPBOOK_TEST_EXHAUSTIVE=1 draws ten times as many.
"""

import pytest

from labs.references import EXHAUSTIVE, LABS, answers, enter, judged_here, need_drivers, with_random_cases
from warpbook.cuda.driver import cards
from warpbook.judge.display import as_text
from warpbook.judge.judging import Judge

SHAPES = 50 if EXHAUSTIVE else 5
COMPILES_EACH_SHAPE = {"11-implicit-gemm"}  # so it gets fewer


@pytest.mark.parametrize("lab", LABS)
def test_references_are_right_on_random_shapes(lab, device, tmp_path, monkeypatch):
    need_drivers(lab)
    names = {exercise.name for exercise in judged_here(lab)}
    if not names:
        pytest.skip("its exercises need a GPU, or a library that is not installed")
    shapes = SHAPES * 2 // 5 if lab in COMPILES_EACH_SHAPE else SHAPES
    enter(lab, tmp_path, monkeypatch)
    with Judge(with_random_cases(lab, shapes), card=next(iter(cards()), None)) as judge:
        verdicts = [judge.verdict(name, given) for name, given in answers(lab) if name in names]
    assert {verdict.exercise for verdict in verdicts} == names
    for verdict in verdicts:
        print(as_text(verdict))
    assert [verdict.exercise for verdict in verdicts if verdict.summary != f"{shapes} cases pass."] == []
    assert [note for verdict in verdicts for note in verdict.notes if note.startswith("warning")] == []

"""Judging a function exercise: inputs go to the student's process, and arrays come back."""

import importlib.util

from warpbook.errors import MachineError
from warpbook.judge.answers import Answer, results_of
from warpbook.judge.diagnosis import compare
from warpbook.judge.exercises import FunctionExercise
from warpbook.judge.scoring import Scorecard
from warpbook.judge.trials import Trial
from warpbook.judge.verdict import Verdict


def judge_function(exercise: FunctionExercise, trials: list[Trial], answer: Answer) -> Verdict:
    for library, command in exercise.libraries.items():
        if importlib.util.find_spec(library) is None:
            raise MachineError(f"{exercise.name} needs {library}, which is not installed. Run `{command}`.")

    def call(trial: Trial) -> None:
        compare(exercise, trial, results_of(answer, trial.arguments, trial.inputs, exercise.seconds))

    card = Scorecard(exercise, trials)
    card.attempt(call)
    return card.verdict(device="")

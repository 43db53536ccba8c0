from warpbook.judge import Case, Exact, FunctionExercise, Input, Output

shared = {
    "arguments": lambda n: {"y": Output((n,)), "x": Input((n,))},
    "tolerance": Exact(),
    "limits": {"n": (1, 100)},
    "groups": {"short": 1, "long": 1},
    "cases": [Case("five numbers", {"n": 5}, group="short"), Case("fifty numbers", {"n": 50}, group="long")],
    "hidden_kinds": ["a few numbers", "many numbers"],
}

EXERCISES = [
    FunctionExercise(name="double", **shared),
    FunctionExercise(name="negate", oracle=lambda x: -x, **shared),
    FunctionExercise(name="negate-gpu", oracle=lambda x: -x, needs_gpu=True, **shared),
]

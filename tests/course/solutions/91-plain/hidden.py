from warpbook.judge import Case, Hidden

secret_cases = [
    Case("a few numbers", {"n": range(6, 10)}, group="short"),
    Case("many numbers", {"n": range(60, 100)}, group="long"),
]

HIDDEN = {
    "double": Hidden(oracle=lambda x: x + x, cases=secret_cases),
    "negate": Hidden(cases=secret_cases),
    "negate-gpu": Hidden(cases=secret_cases),
}

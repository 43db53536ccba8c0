"""Lab 15 beyond what holds for every lab: other answers, other cards, a real GPT-2, and the benchmark."""

import dataclasses
import functools
import importlib
import re
import socketserver
import threading
from pathlib import Path

import attention as benchmark
import numpy as np
import pytest
from solved_cells import run_cell

import warpbook
from labs.references import EXHAUSTIVE, SOLUTIONS, loaded, master
from warpbook import cuda
from warpbook.compiler import nvrtc
from warpbook.compiler.interface import EMULATED
from warpbook.cuda import driver
from warpbook.judge import Case
from warpbook.judge.answer.client import LocalAnswer, plan_of
from warpbook.judge.display import as_text
from warpbook.judge.judging import Judge

LAB = "15-attention"
OTHERS = Path(__file__).with_suffix(".cu").read_text()
references = functools.cache(benchmark.references)


def source(cell):
    return next(each.source for each in master(LAB).cells if each.id == cell)


def judged(name, launch, *cases):
    """On these cases alone: each is a Case, or the kind of a visible one."""
    exercise = loaded(LAB).exercise(name)
    known = {case.kind: case for case in exercise.cases}
    chosen = [known.get(case, case) for case in cases]
    exercise = dataclasses.replace(exercise, cases=chosen, groups={case.group: 1 for case in chosen})
    with Judge(
        dataclasses.replace(loaded(LAB), exercises={name: exercise}), card=next(iter(driver.cards()), None)
    ) as j:
        return j.verdict(name, [LocalAnswer(launch)])


@functools.cache
def others():
    return cuda.RawModule(code=f"{source('tensor-tools').partition(chr(10))[2]}\n{OTHERS}")


def by_query(kernel):
    def launch(out, q, k, v):
        heads, length, _ = q.shape
        others().get_function(kernel)(((length + 31) // 32, heads), (32,), (out, q, k, v, length))

    return launch


def first_entry(out, q, k, v):
    heads, length, width = q.shape
    others().get_function(f"first{width}")(((length + 63) // 64, heads), (128,), (out, q, k, v, length))


def block_for_each_head(out, q, k, v, length):
    heads, capacity, width = k.shape
    others().get_function(f"decode{width}")((heads,), (256,), (out, q, k, v, capacity, length))


@pytest.mark.parametrize(("name", "launch"), [("attention_fast", first_entry), ("decode", block_for_each_head)])
def test_the_plain_answers_that_the_lesson_describes_pass(name, launch, device):
    verdict = judged(name, launch, *loaded(LAB).exercise(name).cases)
    assert verdict.status == "pass", as_text(verdict)


@pytest.mark.parametrize(
    ("name", "kernel", "case", "says"),
    [
        ("attention", "untiled", "a long head", "into shared memory once"),
        ("attention", "row_in_an_array", "one token", "too much for registers"),
        ("attention_fast", "untiled_halves", "scores hundreds apart", "products on tensor cores"),
    ],
)
def test_right_values_without_the_technique_fail(name, kernel, case, says):
    if kernel == "row_in_an_array" and (why := nvrtc.unavailable()):
        pytest.skip(why)
    text = " ".join(as_text(judged(name, by_query(kernel), case)).split())
    assert "The values are right" in text and says in text


def test_decoding_with_a_thread_for_each_head_fails():
    def launch(out, q, k, v, length):
        others().get_function("decode_alone")((k.shape[0],), (1,), (out, q, k, v, k.shape[1], length))

    text = " ".join(as_text(judged("decode", launch, "a long cache")).split())
    assert "The values are right" in text and "neighbouring lanes" in text


def rounded(q, k, v, scores=np.float32, weights=np.float32, sums=np.float32):
    """Attention in NumPy, with each stage in the given type."""
    with np.errstate(all="ignore"):
        dots = (q.astype(np.float32) @ k.astype(np.float32).swapaxes(1, 2)).astype(scores).astype(np.float32)
        dots = np.where(np.tri(q.shape[1], dtype=bool), dots * np.float32(q.shape[2] ** -0.5), -np.inf)
        powers = np.exp(dots - dots.max(axis=2, keepdims=True))
        summed = (powers.astype(weights).astype(np.float32) @ v.astype(np.float32)).astype(sums)
        return (summed / powers.sum(axis=2, keepdims=True)).astype(q.dtype)


@pytest.mark.parametrize(
    ("name", "halves", "passes"),
    [
        ("attention", None, True),
        ("attention", "weights", False),
        ("attention_fast", "weights", True),
        ("attention_fast", "scores", False),
        ("attention_fast", "sums", False),
    ],
)
def test_the_tolerance_allows_the_rounding_that_the_task_does(name, halves, passes):
    lab, types = loaded(LAB), {halves: np.float16} if halves else {}
    shares = [
        np.nan_to_num(abs(rounded(**trial.inputs, **types) - trial.expected["out"]) / trial.bounds["out"], nan=9).max()
        for trial in lab.trials(lab.exercise(name), b"tolerance")
    ]
    assert max(shares) < 0.5 if passes else max(shares) > 1.5


def test_the_oracle_is_the_same_in_blocks_of_rows():
    q, k, v = np.random.default_rng(0).standard_normal((3, 1, 1100, 4))
    assert abs(loaded(LAB).exercise("attention").oracle(q, k, v) - rounded(q, k, v)).max() < 1e-5


def test_the_reference_for_compute_capability_7_5_is_right(device):
    tools = source("tensor-tools").partition("\n")[2].replace("__CUDA_ARCH__ >= 800", "0")
    variables = {"blocks_for": references()["blocks_for"], "cuda": cuda}
    kernels = source("attention_fast-kernel").replace('#include "tensor_tools"', tools)
    for code in (kernels, source("attention_fast").replace("cuda.properties().max_shared_bytes", "64 << 10")):
        run_cell(LAB, {"id": "older", "source": code}, variables)
    verdict = judged("attention_fast", variables["attention_fast"], "one token more than 128", "an odd length")
    assert verdict.status == "pass", as_text(verdict)


@pytest.mark.parametrize("name", ["attention", "attention_fast", "decode"])
def test_the_references_spill_no_registers_on_an_h200(name):
    if why := nvrtc.unavailable():
        pytest.skip(why)
    exercise = loaded(LAB).exercise(name)
    (module,) = plan_of(
        LocalAnswer(references()[name]), exercise.arguments(**exercise.cases[0].sizes), EMULATED
    ).modules
    used = nvrtc.build(module, (9, 0)).resources
    assert {kernel: each.stack_bytes for kernel, each in used.items()} == dict.fromkeys(used, 0) != {}


def test_the_counts_show_the_bank_conflicts_that_the_reference_avoids():
    arrays = np.random.default_rng(0).standard_normal((4, 1, 64, 128)).astype(np.float16)
    counts = warpbook.observe(references()["attention_fast"], *arrays).counts
    assert counts.shared_loads and counts.shared_load_conflicts == counts.shared_store_conflicts == 0
    assert counts.global_store_bytes == arrays[0].nbytes
    assert warpbook.observe(first_entry, *arrays).counts.shared_load_conflicts > 0


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["attention", "attention_fast", "decode"])
def test_the_longest_length_on_a_gpu(name):
    exercise = loaded(LAB).exercise(name)
    sizes = dict(exercise.cases[0].sizes) | {"heads": 2, "length": 4095}
    (trial,) = loaded(LAB).trials(dataclasses.replace(exercise, cases=[Case("long", sizes)]), None)
    arguments = exercise.call_arguments(trial)
    references()[name](*arguments)
    assert (abs(cuda.asnumpy(arguments[0]) - trial.expected["out"]) <= trial.bounds["out"]).all()


@pytest.fixture
def gpt2(monkeypatch):
    pytest.importorskip("torch")
    pytest.importorskip("transformers")
    monkeypatch.syspath_prepend(SOLUTIONS / LAB)
    return importlib.import_module("gpt2")


def swapped_in(name):
    """The lesson's function of this name, which calls the references."""
    (cell,) = (cell for cell in master(LAB).cells if cell.source.startswith(f"def {name}("))
    variables = references() | {"model": None}
    run_cell(LAB, cell, variables)
    return variables[name]


def assert_the_same_tokens(model, prompt, tokens):
    calls, layers = [], model.network.config.n_layer

    def noted(attend):
        return lambda q, k, v: calls.append(q.shape[1]) or attend(q, k, v)

    stock = model.write(prompt, tokens)
    assert len(stock) == tokens
    with cuda.checking("sample"):
        assert model.write(prompt, tokens, noted(swapped_in("fused")), cache=False) == stock
        assert model.write(prompt, tokens, noted(swapped_in("served"))) == stock
    assert len(calls) == 2 * tokens * layers and calls.count(1) == (tokens - 1) * layers
    assert model.write(prompt, tokens, lambda q, k, v: v[:, -q.shape[1] :]) != stock


def test_distilgpt2_writes_the_same_tokens_with_the_references(gpt2, device):
    import httpx
    import huggingface_hub

    try:
        huggingface_hub.snapshot_download(gpt2.NAME, allow_patterns=gpt2.FILES)
    except (OSError, httpx.HTTPError) as error:
        pytest.skip(f"{gpt2.NAME} cannot be had from the hub: {error}")
    assert_the_same_tokens(gpt2.load(), "The best way to learn how a computer works is", 6)


def test_an_untrained_gpt2_from_a_folder_does_too(gpt2, device, tmp_path):
    import torch
    import transformers

    letters = {letter: number for number, letter in enumerate(["<|endoftext|>", *"abcdefghijklmnopqrstuvwxyz"])}
    transformers.GPT2Tokenizer(vocab=letters, merges=[]).save_pretrained(tmp_path)
    torch.manual_seed(0)
    sizes = {"n_layer": 2, "n_head": 2, "n_embd": 128, "vocab_size": 27, "bos_token_id": 0, "eos_token_id": 0}
    transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes, initializer_range=0.2)).save_pretrained(tmp_path)
    assert_the_same_tokens(gpt2.load(str(tmp_path)), "attention", 4)


@pytest.mark.parametrize("folder", [".", "mistyped"])
def test_a_missing_model_is_named_with_the_way_to_get_it(gpt2, folder, tmp_path, capsys):
    assert gpt2.load(str(tmp_path / folder)) is None
    assert re.search(r"cannot be loaded.*hf download distilbert/distilgpt2", capsys.readouterr().out, re.DOTALL)


def test_a_hub_that_does_not_answer_is_asked_once(gpt2, tmp_path, monkeypatch, capsys):
    import huggingface_hub

    asked = []
    with socketserver.TCPServer(("127.0.0.1", 0), lambda *request: asked.append(request)) as hangs_up:
        threading.Thread(target=hangs_up.serve_forever, daemon=True).start()
        monkeypatch.setattr(huggingface_hub.constants, "ENDPOINT", f"http://127.0.0.1:{hangs_up.server_address[1]}")
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
        try:
            assert gpt2.load() is None
        finally:
            hangs_up.shutdown()
    assert len(asked) == 1 and "hf download" in capsys.readouterr().out


def test_the_benchmark_times_the_ranked_shapes_and_gives_ratios():
    for name, shapes in (("attention_fast", benchmark.PREFILL), ("decode", benchmark.DECODING[:2])):
        timed = [case.sizes for case in loaded(LAB).exercise(name).timed]
        assert [benchmark.sizes_of(name, shape) for shape in shapes] == timed
    times = {benchmark.REFERENCE: [1.0, 3.0], benchmark.FLASH: [2.0, 2.0]}
    assert benchmark.table("ms", benchmark.PREFILL, times, benchmark.FLASH).splitlines()[2:] == [
        "| Reference | 1.0000 | 3.0000 |",
        "| FlashAttention-2 | 2.0000 | 2.0000 |",
        "| Reference / FlashAttention-2 | **0.50** | **1.50** |",
    ]


SWEPT = [(name, label) for name, settings in benchmark.SWEEP.items() for label in settings]


def test_each_edit_of_the_sweep_finds_its_text():
    for name, label in SWEPT:
        code = source(name) + source(f"{name}-kernel")
        assert [old for old in benchmark.SWEEP[name][label] if old not in code] == [], label


@pytest.mark.parametrize(("name", "label"), SWEPT if EXHAUSTIVE else [("attention_fast", "One head at a time")])
def test_the_settings_of_the_sweep_are_right(name, label):
    cases = ["one token", "one token more than 128" if name == "attention_fast" else "a long cache"]
    verdict = judged(name, benchmark.references(benchmark.SWEEP[name][label])[name], *cases)
    assert verdict.status == "pass", as_text(verdict)

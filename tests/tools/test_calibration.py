"""`warpbook calibrate`. Without a GPU, its kernels are read and emulated, and its arithmetic gets made-up times."""

import math
import re
import shutil
import subprocess
from collections import Counter
from importlib.util import find_spec
from pathlib import Path

import pytest
from typer.testing import CliRunner

from warpbook import cuda
from warpbook.cli.app import app
from warpbook.compiler import nvrtc
from warpbook.compiler.cards import Card, find_card
from warpbook.cuda.device import using
from warpbook.cuda.devices.emulator import Emulated
from warpbook.errors import MachineError, UsageError
from warpbook.tools.calibration import calibrating, microbenchmarks
from warpbook.tools.calibration.microbenchmarks import ACCESSES, LOADS, STEPS, Microbenchmarks

FIELDS = list(Card.model_fields)
FIGURES = FIELDS[FIELDS.index("clock_mhz") :]


class Counting(Emulated):
    """Stands for the instruments too. A launch takes 5 microseconds, and one more for each block's round."""

    l2_bytes = 1 << 16

    def __init__(self, runs=False):
        super().__init__()
        self.runs, self.now = runs, 0.0

    def launch(self, module, launch):
        if launch.name == "spin":
            self.now += int(launch.arguments[0]) / 1e6  # 1,000 MHz
            return
        rounds = launch.arguments[1] if len(launch.arguments) > 1 and launch.name not in ("to_half", "one_load") else 1
        self.now += 0.005 + 0.001 * math.prod(launch.grid) * int(rounds)
        if self.runs:
            self.checking = (
                "off" if re.search("stores|trickle", launch.name) else "sample"
            )  # threads store to one word on purpose
            super().launch(module, launch)

    def gemm(self, call):
        self.now += 0.01

    def milliseconds(self, run, repeats=1):
        began = self.now
        run()
        return self.now - began

    host_milliseconds = milliseconds

    def roughly(self, run):
        return 1.0 if self.runs else self.milliseconds(run)

    def fill(self, array):
        array.fill(0.5)

    def copy_bandwidth(self):
        return 3e8

    def transfer_milliseconds(self, array, pinned, upload, repeats):
        return 0.01


def measure_all(device):
    with using(device):
        return {name: measure() for name, measure in Microbenchmarks(device, 1 << 16, 32).figures().items()}


def test_every_figure_has_a_microbenchmark_that_stays_in_bounds():
    assert list(measure_all(Counting(runs=True))) == FIGURES


def test_figures_leave_out_the_launch_and_make_a_card_that_is_found(tmp_path, monkeypatch):
    device = Counting()
    figures = measure_all(device)
    # A round of 8 blocks on 2 multiprocessors takes 8,000 clocks, and one of a single block 1,000.
    assert figures["clock_mhz"] == pytest.approx(1000)
    assert figures["fp32_rate"] == pytest.approx(STEPS * 1024 / 8000)
    assert figures["shared_rate"] == pytest.approx(LOADS * 32 / 8000)
    assert figures["l2_clocks"] == pytest.approx(1000 / LOADS - 1000 / STEPS)
    assert figures["dram_read_gbs"] == pytest.approx(16 * ACCESSES * 256 / 1000)
    assert figures["block_starts_per_ns"] == pytest.approx(0.001)
    assert figures["next_launch_us"] == pytest.approx(6)

    calibrating.write_card(calibrating.measured_card("Room 12", device.properties, 1 << 16, figures), tmp_path)
    monkeypatch.chdir(tmp_path)
    card = find_card("room 12")
    assert (card.measured, card.assumed, card.dram_copy_gbs, card.multiprocessors) == (True, (), 300, 2)


def test_an_unsteady_card_is_refused():
    device = Counting()
    device.milliseconds = lambda run: 1.0
    with using(device), pytest.raises(MachineError, match="not steady"):
        Microbenchmarks(device, 1 << 16, 32).figures()["clock_mhz"]()


@pytest.mark.skipif(bool(nvrtc.unavailable()), reason="needs NVRTC")
def test_the_compiler_keeps_what_is_timed(tmp_path):
    wheels = (Path(folder, "cu13", "bin") for folder in find_spec("nvidia").submodule_search_locations)
    nvdisasm = next(filter(None, (shutil.which("nvdisasm", path=each) for each in (*wheels, None))), None)
    if not nvdisasm:
        pytest.skip("needs nvdisasm")
    binary = nvrtc.build(microbenchmarks.module().source, (9, 0))
    (tmp_path / "cubin").write_bytes(binary.cubin)
    listing = subprocess.run([nvdisasm, "-c", tmp_path / "cubin"], capture_output=True, text=True, check=True).stdout
    sections = dict(section.split(":", 1) for section in listing.split("\n.text.")[1:])
    wanted = {
        **{f"{name}<{chains}>": (opcode, STEPS) for chains in (1, 8) for name, opcode in
           (("fp32", "FFMA"), ("fp64", "DFMA"), ("special", "MUFU"), ("shuffle", "SHFL"))},
        "integer": ("LOP3", STEPS), "integer_multiply": ("IMAD", STEPS), "conversion": ("F2I", STEPS),
        "fp16": ("HFMA2", STEPS), "among_additions<true>": ("IMAD", LOADS), "tensor_fp16<4>": ("HMMA", 2 * LOADS),
        "tensor_tf32": ("HMMA", 2 * LOADS), "shared_loads": ("LDS", LOADS), "l1_loads": ("LDG", LOADS),
        "constant_loads": ("LDC", ACCESSES), "barriers": ("BAR", LOADS), "wide_loads": ("LDG", ACCESSES),
        "wide_stores": ("STG", ACCESSES), "loads": ("LDG", ACCESSES), "stores": ("STG", ACCESSES),
        "atomics": ("REDG", ACCESSES), "shared_atomics<int>": ("ATOMS", ACCESSES), "follow_shared": ("LDS", LOADS),
        "integer_atomics": ("REDG", ACCESSES), "rereads_in_l2": ("LDG", ACCESSES),
        "follow_l1": ("LDG", LOADS), "follow_l2": ("LDG", LOADS), "follow_atomics": ("ATOMG", LOADS),
    }  # fmt: skip
    for kernel, (opcode, count) in wanted.items():
        found = Counter(re.findall(r"\*/\s+(?:@\S+ )?([A-Z]\w+)", sections[binary.lowered[kernel]]))
        assert found[opcode] >= count, kernel
        assert not binary.resources[kernel].stack_bytes, kernel


@pytest.mark.parametrize(
    ("model", "name"),
    [
        ("NVIDIA H200", "H200"),
        ("NVIDIA H100 80GB HBM3", "H100"),
        ("NVIDIA H100 PCIe", "H100 PCIe"),
        ("Tesla T4", "T4"),
        ("NVIDIA A100-SXM4-40GB", "A100"),
        ("NVIDIA GeForce RTX 4090", "RTX 4090"),
        ("NVIDIA A100-SXM4-80GB MIG 1g.10gb", "A100 MIG 1g.10gb"),
        ("NVIDIA", "GPU"),
    ],
)
def test_a_card_is_named_as_people_call_it(model, name):
    assert calibrating.short_name(model) == name


@pytest.mark.parametrize(
    ("words", "kind", "message"),
    [([], MachineError, "none is in use here"), (["--name", "../T4"], UsageError, "cannot be a card's name")],
)
def test_the_command_refuses_before_it_writes(words, kind, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(kind, match=message):
        CliRunner().invoke(app, ["calibrate", *words], catch_exceptions=False)
    assert not list(tmp_path.iterdir())


@pytest.mark.gpu
def test_the_command_measures_this_card(tmp_path):
    CliRunner().invoke(app, ["calibrate", "--name", "own", "--output", str(tmp_path)], catch_exceptions=False)
    card = find_card(tmp_path / "own.card.json")
    assert card.measured
    assert card.properties.compute_capability == cuda.properties().compute_capability

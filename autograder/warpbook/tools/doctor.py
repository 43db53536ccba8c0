"""What this machine can run, found by trying it, and how to get the rest, optional tools included."""

import importlib.util
import json
import platform
import re
import subprocess
import sys
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from warpbook import __version__, extras
from warpbook.bundled import SOLUTIONS
from warpbook.compiler import toolchain
from warpbook.cuda import driver
from warpbook.cuda.driver import cards, survey
from warpbook.errors import Error, require_posix

# Absent: something optional that is not here. Broken: something that labs need, or that is here and does not work.
State = Literal["ok", "absent", "broken"]

_TRIAL_SECONDS = 120
_TOOLKIT = "It comes with NVIDIA's CUDA Toolkit."

_KERNEL = "__global__ void one(float* y) { *y = 1; }"
_NOT_FOR_USERS = re.compile(r"(cuda|nvrtc)\d+|nvcc|test|dev")  # extras; NVIDIA's are covered by other findings


@dataclass(frozen=True)
class Tool:
    name: str  # of its module or its program, as an exercise's `libraries` or `programs` has it
    purpose: str
    advice: str
    is_program: bool = False
    has_trial: bool = False  # in tools/optional_tool_trials.py

    @property
    def place(self) -> str | None:
        if self.is_program:
            return toolchain.find_program(self.name)
        found = importlib.util.find_spec(self.name)
        return (found.origin or self.name) if found else None


TOOLS = {
    "OpenCL": Tool(
        "pyopencl",
        "Kernels on other GPUs, and on a CPU.",
        "Run `warpbook install opencl`. Without a GPU, also `sudo apt install pocl-opencl-icd`.",
        has_trial=True,
    ),
    "Halide": Tool(
        "halide",
        "Schedules for a CPU.",
        "Run `warpbook install halide`. It has no build for Python 3.14 or newer.",
        has_trial=True,
    ),
    "PyTorch": Tool("torch", "Kernels inside real models.", "Run `warpbook install pytorch`.", has_trial=True),
    "gprof": Tool(
        "gprof", "Profiles of C++ on the CPU.", "On Linux, run `sudo apt install binutils`.", is_program=True
    ),
    "valgrind": Tool(
        "valgrind", "Instruction counts on the CPU.", "On Linux, run `sudo apt install valgrind`.", is_program=True
    ),
    "nvcc": Tool(
        "nvcc",
        "Whole CUDA programs.",
        "On Linux, run `warpbook install nvcc`.",
        is_program=True,
        has_trial=True,
    ),
    "cuDNN frontend": Tool(
        "cudnn",
        "Fused graphs, on a GPU.",
        "Run `pip install 'nvidia-cudnn-frontend>=1.18,<2' nvidia-cudnn-cu{major}`.",
        has_trial=True,
    ),
    "CUTLASS": Tool(
        "cutlass_library", "GEMM templates, on a GPU.", "Run `pip install nvidia-cutlass`.", has_trial=True
    ),
    "CUPTI": Tool("cupti", "Timelines of a GPU.", "{cupti}", has_trial=True),
    "nsys": Tool("nsys", "Timelines in Nsight Systems, on a GPU.", _TOOLKIT, is_program=True),
    "ncu": Tool("ncu", "Kernel profiles in Nsight Compute, on a GPU.", _TOOLKIT, is_program=True),
}


def _advice(tool: Tool) -> str:
    major = driver.cuda_major()
    return tool.advice.format(major=major, cupti=driver.INSTALL_CUPTI[major])


def examine(tool: Tool) -> tuple[State, str]:
    if not (place := tool.place):
        return "absent", f"{tool.purpose} {_advice(tool)}"
    state, detail = _tried(tool) if tool.has_trial else ("ok", place)
    return state, f"{detail.rstrip('.')}. {_advice(tool)}" if state == "broken" and "`" not in detail else detail


def _tried(tool: Tool) -> tuple[State, str]:
    """Try a tool in its own process, since a badly installed library may crash."""
    command = [sys.executable, "-P", "-m", "warpbook.tools.optional_tool_trials", tool.name]
    try:
        finished = subprocess.run(command, capture_output=True, timeout=_TRIAL_SECONDS, check=True)
        state, detail = json.loads(finished.stdout.splitlines()[-1])
    except subprocess.TimeoutExpired:
        return "broken", f"A trial of it did not end in {_TRIAL_SECONDS} s."
    except (subprocess.CalledProcessError, ValueError, IndexError):
        return "broken", "It crashes in a trial."
    return state, detail


def labs_using(tool: Tool) -> list[str]:
    """The labs that use a tool, among those nearby or else the built-in ones. Their files are read, never run."""
    here = Path.cwd()
    folders = (here / "solutions", here / "labs", here, *([here.parent] if (here / "exercises.py").exists() else []))
    found = (sorted(folder.glob("*/exercises.py")) for folder in (*folders, SOLUTIONS))
    return [path.parent.name for path in next(filter(None, found), []) if _uses(path, tool)]


def _uses(exercises: Path, tool: Tool) -> bool:
    """Whether an exercise declares the tool, the lesson names the program, or a file of the lab imports the module."""
    lab, searches = exercises.parent, [(exercises, rf"""["']{tool.name}["']\s*:""")]
    if tool.is_program:
        searches += [(lab / f"{lab.name}{suffix}", rf"(?i)\b{tool.name}\b") for suffix in (".md", ".ipynb")]
    else:
        modules = [*lab.glob("*.py"), *lab.glob("*/*.py")]  # and no deeper, where a student's environment may be
        searches += [(path, rf"(?m)^\s*(import|from) {tool.name}\b") for path in modules]
    for path, pattern in searches:
        with suppress(OSError):
            if re.search(pattern, path.read_text(encoding="utf-8", errors="replace")):
                return True
    return False


@dataclass(frozen=True)
class Finding:
    topic: str
    state: State
    detail: str
    labs: tuple[str, ...] = ()  # that use it, if only some do


def findings() -> Iterator[Finding]:
    yield Finding("warpbook", "ok", f"{__version__}, on Python {platform.python_version()}, {platform.system()}")
    examinations: dict[str, Callable[[], tuple[State, str]]] = {
        "Data": _data,
        "Emulator": _emulator,
        "NVRTC": _nvrtc,
        "GPU": _gpu,
        "Sandbox": _sandbox,
    }
    for topic, examine in examinations.items():
        try:
            yield Finding(topic, *examine())
        except Error as error:
            yield Finding(topic, "broken", str(error))
    with ThreadPoolExecutor() as pool:
        yield from pool.map(_tool, TOOLS)
    yield from _extras()


def _data() -> tuple[State, str]:
    from warpbook.nets import NETWORKS

    for network in NETWORKS.values():
        network.test_set()
        network.weights()
    return "ok", "The test images and the trained weights match their checksums."


def _emulator() -> tuple[State, str]:
    try:
        require_posix()
    except Error as error:  # the runner's commands work all the same
        return "absent", str(error)

    from warpbook.cuda.device import using
    from warpbook.cuda.devices.emulator import Emulated

    with using(Emulated()):
        if not _runs_a_kernel():
            return "broken", "A kernel compiles and gives a wrong result. Set CXX to another C++ compiler."
    return "ok", "The C++ compiler works, so %%cuda and %%cpp cells run on the CPU."


def _nvrtc() -> tuple[State, str]:
    from warpbook.compiler import nvrtc

    if cause := nvrtc.unavailable():
        return "absent", f"Without NVIDIA's compiler, some code that CUDA rejects is accepted. {cause}"
    return "ok", "NVIDIA's compiler checks each kernel too, with or without a GPU."


def _gpu() -> tuple[State, str]:
    with warnings.catch_warnings(action="ignore"):
        found = cards()
    if found:
        names = ", ".join(card.properties.name for card in found)
        return ("ok", names) if _runs_a_kernel() else ("broken", f"{names}: a kernel gives a wrong result.")
    if survey().cards:
        return "absent", "WARPBOOK_DEVICE chooses the emulator. Unset it to use this machine's GPU."
    if problem := survey().problem:
        return "broken", f"It cannot be used, so kernels run on the emulator. {problem}"
    return "absent", (
        "Kernels run on the emulator. Op Time and the checks whose names end in -gpu stay pending "
        "until a run on a machine with an NVIDIA GPU."
    )


def _runs_a_kernel() -> bool:
    from warpbook import cuda

    y = cuda.zeros((1,), "float32")
    cuda.RawKernel(_KERNEL, "one")((1,), (1,), (y,))
    return bool(cuda.asnumpy(y)[0] == 1)


def _sandbox() -> tuple[State, str]:
    if sys.platform != "linux":
        return "absent", "Only grading needs one, and it needs Linux."

    from warpbook.process.sandbox import probe

    found = probe()
    if found.kind:
        return "ok", f"`warpbook grade` runs students' code under {found.kind}."
    return "absent", f"Only grading needs one. {found.problem}"


def _tool(topic: str) -> Finding:
    tool = TOOLS[topic]
    return Finding(topic, *examine(tool), tuple(labs_using(tool)))


def _extras() -> Iterator[Finding]:
    for extra in extras.names():
        if not _NOT_FOR_USERS.fullmatch(extra) and (required := extras.added_by(extra)):
            if missing := extras.missing(required):
                names = ", ".join(each.name for each in missing)
                yield Finding(f"[{extra}]", "absent", f"Run `warpbook install {extra}`, for {names}.")
            else:
                yield Finding(f"[{extra}]", "ok", "Installed.")

"""Installs the packages that warpbook lacks on this machine. An optional one that fails costs only its own feature.

The Makefile, start.py and a notebook's first cell run it as a script, when only lazy-loader and packaging are there.
"""

import argparse
import importlib
import platform
import re
import subprocess
import sys
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import Requirement

from warpbook import extras
from warpbook.errors import Error, MachineError, UsageError

# By the start of a package's name: what does not work without it. Every other package is required.
OPTIONAL = {
    "cupy": "running kernels on the GPU",
    "cupti": "timelines of a GPU",
    "nvidia-cudnn": "the exercises with cuDNN",
    "nvidia-cutlass": "the exercises with CUTLASS",
    "nvidia-ml-py": "the GPU's energy",
    "nvidia-cuda-": "NVIDIA's compiler",
    "cuda-": "NVIDIA's compiler",
    "nvtx": "named ranges in Nsight",
    "halide": "the exercises with Halide",
    "onnx": "the comparison with ONNX Runtime",
    "pyopencl": "the exercises with OpenCL",
    "torch": "the labs with PyTorch",
    "transformers": "running a real GPT-2",
    "huggingface-hub": "running a real GPT-2",
}
# On Linux, PyPI's PyTorch brings several GB of CUDA 13's libraries, or CUDA 12's before 2.11.
_TORCH = {"cuda13": "torch>=2.11", "cuda12": "torch>=2.8,<2.11", None: "torch==2.13.0+cpu"}
TORCH_CPU_INDEX = "https://download.pytorch.org/whl/cpu"
_JUPYTER = ("ipy", "jupyterlab", "traitlets")


@dataclass(frozen=True)
class _Failure:
    cause: str
    lasting: bool = False  # trying again would not help


def install(wanted: Collection[str] = (), in_notebook: bool = False, retry: bool = False) -> None:
    """Install the base, these extras, and the packages for this machine's GPU.

    In a notebook, Jupyter is already running and the GPU packages are the host's, so both are left as they are.
    With `retry`, packages that had no build for this machine are asked for again.
    """
    if unknown := sorted(set(wanted) - set(extras.names())):
        raise UsageError(f"This install of warpbook has no extra {unknown[0]!r}. It has: {', '.join(extras.names())}.")
    listed = [*extras.base(), *(each for extra in wanted for each in extras.added_by(extra))]
    required = [each for each in listed if not _feature(each) and not (in_notebook and each.name.startswith(_JUPYTER))]
    if extras.missing(required):
        print("Installing the packages that warpbook needs. This can take a few minutes.", flush=True)
        if failure := _pip(required, "--prefer-binary"):
            raise MachineError(f"The install failed. {failure.cause}")

    from warpbook.cuda.driver import survey  # it needs the required packages

    chosen = next((extra for extra in wanted if extra in ("cuda12", "cuda13")), None)
    gpu = None if in_notebook else chosen or survey().extra
    optional = [*(extras.added_by(gpu) if gpu else ()), *filter(_feature, listed)]
    for_cuda_12 = gpu == "cuda12" if gpu else "nvrtc12" in wanted or extras.installed_cuda() == 12
    if for_cuda_12:  # its own compiler takes the place of CUDA 13's
        kept = (each for each in optional if each.name.endswith("-cu12") or not each.name.startswith("nvidia-cuda-"))
        optional = [*extras.added_by("nvrtc12"), *kept]
    if sys.platform == "linux" and any(each.name == "torch" for each in extras.missing(optional)):
        optional = [each for each in optional if each.name != "torch"]
        if gpu:  # with the GPU's other packages, so that pip finds versions of CUDA's libraries that suit all
            optional.append(Requirement(_TORCH[gpu]))
        else:
            _install_torch_for_the_cpu()
    _install_optional(optional, retry)


def _install_torch_for_the_cpu() -> None:
    """Install PyTorch's CPU build: from pip's own index if that has it, as a mirror may, and else from PyTorch's."""
    wanted = [Requirement(_TORCH[None])]
    print("Installing PyTorch's CPU build.", flush=True)
    failure = _pip(wanted, "--only-binary=:all:")
    if failure and failure.lasting:
        failure = _pip(wanted, "--only-binary=:all:", f"--extra-index-url={TORCH_CPU_INDEX}")
    if failure:
        _go_without(wanted, failure)


def _feature(requirement: Requirement) -> str | None:
    return next((feature for start, feature in OPTIONAL.items() if requirement.name.startswith(start)), None)


def _install_optional(requirements: Sequence[Requirement], retry: bool) -> None:
    """Install them all, or else one at a time. Those already there are named each time, so pip keeps their versions."""
    record = Path(sys.prefix, "warpbook-unavailable")
    unavailable = record.read_text().splitlines() if record.exists() and not retry else []
    wanted = list({_text(each): each for each in requirements if _text(each) not in unavailable}.values())
    if not (lacking := extras.missing(wanted)):
        return
    print(f"Installing the packages for {_features(lacking)}.", flush=True)
    if not (failure := _pip(wanted, "--only-binary=:all:")):
        return
    if not failure.lasting:
        _go_without(lacking, failure)
        return
    accepted = [each for each in wanted if each not in lacking]
    for each in lacking:
        if not (failure := _pip([*accepted, each], "--only-binary=:all:")):
            accepted.append(each)
            continue
        _go_without([each], failure)
        if failure.lasting:
            unavailable.append(_text(each))
    with suppress(OSError):  # in a system's Python, they are asked for again next time
        record.write_text("".join(f"{line}\n" for line in unavailable))


def _features(requirements: Sequence[Requirement]) -> str:
    return ", ".join(dict.fromkeys(filter(None, map(_feature, requirements))))


def _go_without(requirements: Sequence[Requirement], failure: _Failure) -> None:
    extra = " pytorch" if any(each.name in extras.PYTORCH for each in requirements) else ""
    print(
        f"Not installed: {', '.join(dict.fromkeys(each.name for each in requirements))}. {failure.cause}\n"
        f"Everything works apart from {_features(requirements)}. `warpbook install{extra}` tries again.",
        flush=True,
    )


def _text(requirement: Requirement) -> str:
    """The requirement without its marker, which pip would judge with no extra."""
    return str(requirement).partition(";")[0].strip()


def _pip(requirements: Sequence[Requirement], *options: str) -> _Failure | None:
    command = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", *options]
    done = subprocess.run([*command, *map(_text, requirements)], stderr=subprocess.PIPE, text=True, errors="replace")
    importlib.invalidate_caches()
    return _explain(done.stderr) if done.returncode else None


def _explain(log: str) -> _Failure:
    """Find the cause in pip's messages. It reports no matching distribution when the network is down, too."""
    if "connection broken" in log or "Could not fetch URL" in log:
        return _Failure("pip cannot reach its package index. Check the network.")
    if absent := re.search(r"No matching distribution found for (\S+)", log):
        machine = f"Python {platform.python_version()} on {platform.system()} {platform.machine()}"
        return _Failure(f"pip finds no build of {absent[1]} for {machine}.", lasting=True)
    lines = [line for line in log.splitlines() if line.startswith("ERROR")] or log.splitlines()
    return _Failure("pip says:\n  " + "\n  ".join(lines[-4:]), lasting="ResolutionImpossible" in log)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("extras", nargs="*")
    parser.add_argument("--in-notebook", action="store_true")
    given = parser.parse_args()
    try:
        install(given.extras, given.in_notebook)
    except Error as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()

"""The library that lets a notebook's child processes start CUDA under Landlock. It grants no right."""

from pathlib import Path

from warpbook.cuda import cache, toolchain
from warpbook.errors import MachineError

_SOURCE = Path(__file__).with_suffix(".cpp")
_NAME = "thread_names.so"


def library() -> Path:
    compiler = toolchain.find_compiler()

    def build(folder: Path) -> None:
        options = ["-shared", "-fPIC", "-O1", "-fno-exceptions", "-Wl,--as-needed", "-o", _NAME]
        finished = toolchain.run([*compiler.command, *options, str(_SOURCE), "-ldl"], folder)
        if finished.status:
            raise MachineError(f"Cannot compile {_SOURCE}. Run `warpbook doctor`.\n{finished.log[-1000:]}")

    return cache.cached("runtime", (_NAME, compiler, _SOURCE.read_text()), build).resolve() / _NAME

"""The process that replays plans, on the emulator or on one GPU, and starts timed programs.

It never runs a student's Python.
"""

import contextlib
import importlib
import sys
from typing import TYPE_CHECKING, cast

import numpy as np

from warpbook import emulator
from warpbook.compiler import nvrtc
from warpbook.compiler.interface import EMULATED
from warpbook.cuda.creation import asarray
from warpbook.cuda.device import Device, current, using
from warpbook.cuda.devices.emulator import Emulated, FinishedLaunch
from warpbook.cuda.plan import read_plan
from warpbook.cuda.replay import Replay
from warpbook.errors import KernelFault
from warpbook.judge.evidence import entry_of
from warpbook.judge.executor import build, ends
from warpbook.judge.failure import shortened
from warpbook.process.channel import Message
from warpbook.process.child import Handler, error_reply, reply_or_error, serve

if TYPE_CHECKING:
    from warpbook.cuda.gpu import Gpu


def hello(request: Message) -> Message:
    """Do first whatever can fail through no fault of a submission."""
    if current().is_gpu:
        from warpbook.judge.executor import op_time

        op_time.prepare()
        _load_libraries()
    else:
        emulator.prepare()
    return Message({})


def _load_libraries() -> None:
    """Load what later requests would load while they hold the card's lock. None of this runs anything on the card."""
    for kind in ("accuracy", "best_of", "function", "question", "timed"):  # for a lab's exercises.py
        importlib.import_module(f"warpbook.judge.kinds.{kind}")
    importlib.import_module("warpbook.nets.layers")
    importlib.import_module("cupyx.scipy.special")  # CuPy imports it, in 0.15 s, at the first NumPy ufunc on its arrays
    with contextlib.suppress(ImportError, OSError, RuntimeError):  # a request that needs cuBLAS reports that
        from cupy_backends.cuda.libs import cublas  # noqa: F401


def compile_plan(request: Message) -> Message:
    """Returns the launched kernels' PTX. For a GPU this is also the slow work that need not hold the card."""
    plan = read_plan(request.fields["plan"])
    if nvrtc.unavailable():
        return Message({"ptx": None})
    if not (device := current()).is_gpu:
        binaries = [nvrtc.build(source, EMULATED.compute_capability) for source in plan.modules]
    else:
        binaries = [cast("Gpu", device).compile(source) for source in plan.modules]  # which keeps them
    launched = dict.fromkeys((step.module, step.name) for step in plan.launches)
    entries = [entry_of(binaries[module].ptx, binaries[module].lowered[name]) for module, name in launched]
    return Message({"ptx": "\n".join(entries)})


def run(request: Message) -> Message:
    """Replay a plan on the request's arrays. Returns the outputs, and names the inputs that changed."""
    fields, runs = request.fields, list[FinishedLaunch]()
    device: Device = current()
    if not device.is_gpu:
        device = Emulated(fields["checking"], fields["seconds"], watch=runs.append)
    with using(device):
        arrays = {name: asarray(array) for name, array in request.arrays.items()}
        try:
            Replay(read_plan(fields["plan"]), device, list(arrays.values())).fresh()()
        except KernelFault as fault:
            return Message(error_reply(fault).fields | {"printed": _printed(runs, fault.printed)})
        device.synchronize()
        after = {name: array.get() for name, array in arrays.items()}
    inputs = [name for name in after if name not in fields["outputs"]]
    changed = [name for name in inputs if not np.array_equal(after[name], request.arrays[name])]
    reports = [each.report.model_dump(mode="json", exclude={"printed"}) for each in runs]
    found = {"changed": changed, "reports": reports, "printed": _printed(runs)}
    return Message(found, {name: after[name] for name in fields["outputs"]})


def _printed(runs: list[FinishedLaunch], last: str = "") -> str:
    return shortened("".join(each.report.printed for each in runs) + last)


def call_host_function(request: Message) -> Message:
    from warpbook.judge.executor import host_function

    return host_function.call(request)


def on_gpu(request: Message) -> Message:
    """Answer the requests whose modules need CuPy or the networks."""
    from warpbook.judge.executor import inference, op_time

    handlers = {"time": op_time.measure, "infer": inference.on_gpu, "check_gpu": op_time.require_free_card}
    return handlers[request.fields["do"]](request)


_REQUESTS: dict[str, Handler] = {
    "hello": hello,
    "compile": compile_plan,
    "run": run,
    "host": call_host_function,
    "run_ends": ends.run,
    **dict.fromkeys(("time", "infer", "check_gpu"), on_gpu),
    "build": build.prepare,
    "start": build.start,
    "stop": build.stop,
}


def _reply(request: Message) -> Message:
    reply = reply_or_error(_REQUESTS[request.fields["do"]], request)
    if cupy := sys.modules.get("cupy"):  # other executors share the card's memory
        with contextlib.suppress(RuntimeError):  # after a fault, every CUDA call fails
            cupy.get_default_memory_pool().free_all_blocks()
    return reply


if __name__ == "__main__":
    serve(_reply)

"""The device in use (a GPU, the emulator or the judge's recorder): choosing it, waiting for it and timing it."""

import functools
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import get_args

from warpbook.compiler.interface import Properties
from warpbook.cuda import driver
from warpbook.cuda.devices import Device
from warpbook.cuda.devices.emulator import Emulated
from warpbook.cuda.timing import repeat
from warpbook.emulator.report import Checking
from warpbook.errors import UsageError

__all__ = ["Device", "checking", "chosen", "current", "milliseconds", "on_gpu", "properties", "synchronize", "using"]

_chosen: ContextVar[Device | None] = ContextVar("device", default=None)
# Each launch asks for the device. `os.environ.get` of an unset name would be a tenth of its cost, so it reads the dict.
_setting = functools.partial(vars(os.environ)["_data"].get, os.environ.encodekey("WARPBOOK_DEVICE"))
_gpu_by_setting: dict[object, Device] = {}


def chosen() -> Device | None:
    """The device of the nearest `using` block."""
    return _chosen.get()


def current() -> Device:
    return _chosen.get() or _gpu_by_setting.get(_setting()) or _by_setting()


def _by_setting() -> Device:
    device = _default(bool(driver.cards()))
    if device.is_gpu:
        _gpu_by_setting[_setting()] = device
    return device


@contextmanager
def using(device: Device) -> Iterator[None]:
    token = _chosen.set(device)
    try:
        yield
    finally:
        _chosen.reset(token)


@functools.cache
def _default(gpu: bool) -> Device:
    if gpu:
        from warpbook.cuda.gpu import Gpu

        return Gpu(driver.cards()[0].properties)

    return Emulated()


def properties() -> Properties:
    return current().properties


def on_gpu() -> bool:
    return current().is_gpu


def synchronize() -> None:
    current().synchronize()


def milliseconds(run: Callable[[], object], repeats: int = 20) -> float:
    """The median time of `run()` between two CUDA events, after a warm-up. Unlike in Op Time, caches stay warm."""
    if not on_gpu():
        raise UsageError("cuda.milliseconds needs a GPU: the emulator's time says nothing about one.")
    from warpbook.cuda.gpu import translated
    from warpbook.cuda.stopwatch import between_events

    with translated(), current().on_stream():
        run()
        return repeat(lambda _: (between_events(run), False), repeats).median


@contextmanager
def checking(how: Checking, seconds: float | None = None) -> Iterator[None]:
    """Have the emulator check launches "whole", on a "sample" of blocks, or not at all ("off", the fastest).

    `seconds` is the CPU time after which a launch counts as endless. On a GPU, neither has any effect.
    """
    if how not in get_args(Checking):
        raise UsageError(f"cuda.checking takes 'whole', 'sample' or 'off', not {how!r}.")
    device = current()
    if not isinstance(device, Emulated):
        yield
        return
    before = device.checking, device.seconds
    device.checking, device.seconds = how, seconds or device.seconds
    try:
        yield
    finally:
        device.checking, device.seconds = before

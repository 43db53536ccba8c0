"""The judge's questions to an answer, and the replies that the student's process gives. Both are plain data."""

import contextlib
import dataclasses
import functools
import io
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from warpbook.cuda.array import Array
from warpbook.cuda.interface import Properties
from warpbook.cuda.plan import Plan, read_plan
from warpbook.cuda.recorder import Blank, record
from warpbook.errors import Error, LaunchError, MachineError, own_lines
from warpbook.judge import harness, questions
from warpbook.judge.channel import Message
from warpbook.judge.exercises import Arguments, Input, Output
from warpbook.judge.failure import Failure, failure_from, packed
from warpbook.judge.speed.native import Native, of_cpp, read_native
from warpbook.nets.guard import judging

RECORDING_SECONDS = 60.0  # a launch function may compile its kernels


class AnswerLost(Error):
    """The variable is not defined, or its process died or hung. The message is for the student."""


class Answer(Protocol):
    def ask(self, question: Message, seconds: float) -> Message: ...


@dataclasses.dataclass(frozen=True)
class LocalAnswer:
    """An answer in this very process: a student's own check."""

    value: Any

    def ask(self, question: Message, seconds: float) -> Message:
        reply = respond(self.value, question)
        if reply.fields.get("error") == "MachineError":
            raise MachineError(reply.fields["message"])
        return reply


# The judge's side.


def plan_of(answer: Answer, arguments: Arguments, properties: Properties) -> Plan:
    described = [
        {"shape": each.shape, "dtype": each.dtype} if isinstance(each, Input | Output) else each
        for each in arguments.values()
    ]
    question = Message({"ask": "record", "arguments": described, "properties": dataclasses.asdict(properties)})
    reply = _ask(answer, question, RECORDING_SECONDS)
    try:
        plan = read_plan(reply.fields.get("plan"))
    except LaunchError as error:
        raise Failure(str(error), "The recorded plan is not valid.") from None
    arrays = [each for each in arguments.values() if isinstance(each, Input | Output)]
    if plan.arguments != tuple(int(np.prod(each.shape)) * np.dtype(each.dtype).itemsize for each in arrays):
        raise Failure("The recorded plan is not for the arrays that the launch function was given.")
    return plan


def called(
    answer: Answer,
    arguments: Arguments,
    inputs: Mapping[str, NDArray[Any]],
    seconds: float,
    through: str = "",
    folder: Path = Path(),
) -> tuple[dict[str, NDArray[Any]], dict[str, Any]]:
    """A function answer's outputs, with their shapes and integers where they are asked for, and its harness's facts."""
    given = {name: None if name in inputs else each for name, each in arguments.items() if not isinstance(each, Output)}
    outputs = {name: each for name, each in arguments.items() if isinstance(each, Output)}
    fields = {"ask": "call", "arguments": given, "outputs": len(outputs), "through": through, "folder": str(folder)}
    reply = _ask(answer, Message(fields, dict(inputs)), seconds)
    if changed := [name for name in inputs if reply.fields.get("changed") == name]:
        advice = "Return a new array, and leave the inputs alone."
        raise Failure(f"Your function changed its input {changed[0]}. {advice}", fatal=True)
    if len(reply.arrays) != len(outputs):
        raise Failure(f"Your function should return {' and '.join(outputs)}, and returned another number of values.")
    results = dict(zip(outputs, reply.arrays.values(), strict=True))
    for name, output in outputs.items():
        if results[name].shape != output.shape:
            message = f"Your function returned the shape {results[name].shape}, and {name} should have {output.shape}."
            raise Failure(message, "Your function returned the wrong shape.")
        if np.dtype(output.dtype).kind in "iu" and results[name].dtype.kind not in "iu":
            raise Failure(f"{name} should hold integers, and your function returned another dtype.")
    facts = reply.fields.get("facts")
    return results, facts if isinstance(facts, dict) else {}


def native_of(answer: Answer, arguments: Arguments, sizes: Mapping[str, Any], build: str, folder: Path) -> Native:
    fields = {"ask": "build", "arguments": [*arguments], "sizes": dict(sizes), "build": build, "folder": str(folder)}
    return read_native(_ask(answer, Message(fields), RECORDING_SECONDS))


def digests_of(answer: Answer, question: str) -> dict[str, str]:
    value = _ask(answer, Message({"ask": "value"}), RECORDING_SECONDS).fields.get("value")
    try:
        return questions.digests(question, value)
    except (RecursionError, ValueError):
        raise Failure("The answer is too large, or nested too deeply, to be one.") from None


def _ask(answer: Answer, question: Message, seconds: float) -> Message:
    try:
        reply = answer.ask(question, seconds)
    except AnswerLost as lost:
        raise Failure(str(lost), fatal=True) from None
    if "error" in reply.fields:
        raise failure_from(reply.fields)
    return reply


# The student's side.


def respond(value: Any, question: Message) -> Message:
    reply = _REPLIES[question.fields["ask"]]
    try:
        with judging(), contextlib.redirect_stdout(_Discard()), contextlib.redirect_stderr(_Discard()):
            return reply(value, question)
    except (Exception, SystemExit) as error:
        return Message(packed(error, "".join(f"\n{line}" for line in own_lines(error)[-1:])))


def _record(function: Any, question: Message) -> Message:
    from warpbook.cuda.module import RawKernel

    if isinstance(function, RawKernel):
        raise Error("Give check() the Python function that launches the kernel, not the kernel.")
    fields = question.fields
    arguments = [Blank(tuple(a["shape"]), a["dtype"]) if isinstance(a, dict) else a for a in fields["arguments"]]
    device = fields["properties"]
    properties = Properties(**device | {"compute_capability": tuple(device["compute_capability"])})
    return Message({"plan": record(_callable(function), arguments, properties).model_dump_json()})


def _call(value: Any, question: Message) -> Message:
    if through := question.fields["through"]:
        function = functools.partial(harness.find(through, Path(question.fields["folder"])), value)
    else:
        function = _callable(value)
    copies = {name: array.copy() for name, array in question.arrays.items()}
    result = function(*(copies.get(name, number) for name, number in question.fields["arguments"].items()))
    facts = {}
    if through and isinstance(result, harness.Measured):
        result, facts = result.outputs, result.sendable_facts()
    changed = [name for name, array in question.arrays.items() if not np.array_equal(array, copies[name])]
    several = isinstance(result, tuple) or (isinstance(result, list) and question.fields["outputs"] > 1)
    results = result if several else (result,)
    arrays = {str(position): _host_array(each) for position, each in enumerate(results)}
    return Message({"changed": changed[0] if changed else None, "facts": facts}, arrays)


def _build(value: Any, question: Message) -> Message:
    fields = question.fields
    native = of_cpp(value, fields["arguments"])
    if native is None and fields["build"]:
        native = harness.find(fields["build"], Path(fields["folder"]))(value, **fields["sizes"])
    if native is None:
        raise Error("The answer must be a function of a %%cpp cell.")
    return native.message()


def _value(value: Any, question: Message) -> Message:
    if all(part is None or part is ... for part in (value.values() if isinstance(value, Mapping) else [value])):
        raise Error("This question is not answered yet.")
    return Message({"value": questions.sendable(value)})


_REPLIES: dict[str, Callable[[Any, Message], Message]] = {
    "record": _record,
    "call": _call,
    "build": _build,
    "value": _value,
}


def _callable(value: Any) -> Any:
    if not callable(value):
        raise Error(f"The answer should be a function, and is a {type(value).__name__}. Was its name used again?")
    return value


def _host_array(result: Any) -> NDArray[Any]:
    if result is None:
        raise Error("Your function returned None. It should return its result.")
    on_device = isinstance(result, Array) or (hasattr(result, "__cuda_array_interface__") and hasattr(result, "get"))
    array = np.asarray(result.get() if on_device else result)
    if array.dtype.kind not in "biuf" or array.ndim > 8:
        raise Error(f"Your function returned a {type(result).__name__}, and should return an array of numbers.")
    return array


class _Discard(io.TextIOBase):
    def write(self, text: str) -> int:
        return len(text)

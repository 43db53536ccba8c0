"""Running a network with some of its layers replaced, beside the float64 reference."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from warpbook.cuda.array import empty
from warpbook.cuda.creation import asarray
from warpbook.cuda.device import current
from warpbook.cuda.devices.emulator import POISON
from warpbook.cuda.plan import read_plan
from warpbook.cuda.replay import Replay
from warpbook.errors import Error
from warpbook.model import Model
from warpbook.nets import NETWORKS
from warpbook.nets.network import Layer, Network
from warpbook.process.channel import Message


class Placed(Model):
    """An array that an answer takes, and which of the layer's arrays it is."""

    position: int | None  # among the layer's inputs; None for its result
    axes: tuple[int, ...]  # it is the layer's array, transposed by these
    shape: tuple[int, ...]
    dtype: str


def to_answer(placed: Placed, inputs: Sequence[Any]) -> Any:
    """One of a layer's inputs as the answer takes it. It is a copy, so that no kernel can change the reference's."""
    assert placed.position is not None
    return inputs[placed.position].transpose(placed.axes).astype(placed.dtype, order="C")


def from_answer(placed: Placed, result: Any, layer: str) -> Any:
    """An answer's result as the network takes it."""
    own = result.transpose(tuple(placed.axes.index(axis) for axis in range(len(placed.axes))))
    return own if layer == "argmax" else own.astype(np.float32, order="C", copy=False)


def call_key(layer: str, inputs: tuple[Any, ...]) -> str:
    """Name one of a network's calls to a layer, by the layer and its inputs' shapes."""
    return f"{layer} of {' and '.join('x'.join(map(str, array.shape)) for array in inputs)}"


def predict(network: Network, raw: Any, weights: Mapping[str, Any], batch: int, layers: Mapping[str, Layer]) -> Any:
    """Run the network with these layers in place of its own. Arrays are of NumPy or CuPy, as `raw` is."""
    return np.concatenate([network.predict(x, weights, **layers) for x in _batches(network, raw, batch)])


def reference_scores(network: Network, raw: Any, weights: Mapping[str, Any], batch: int, **layers: Layer) -> Any:
    exact = {name: array.astype(np.float64) for name, array in weights.items()}
    return np.concatenate(
        [network.scores(x.astype(np.float64), exact, **layers) for x in _batches(network, raw, batch)]
    )


def _batches(network: Network, raw: Any, batch: int) -> Iterator[Any]:
    return (network.prepare(raw[start : start + batch]) for start in range(0, len(raw), batch))


def refuse_nan(key: str, result: Any) -> Any:
    if _has_nan(result):
        raise Error(f"The result of your {key} has NaN, or elements that were never written.")
    return result


def _has_nan(array: Any) -> bool:
    if isinstance(array, np.ndarray):
        return bool((array != array).any())
    from warpbook.judge.executor.gpu_kernels import first_difference

    return first_difference(array, array) is not None


def on_gpu(request: Message) -> Message:
    """Run the whole network on the card, in the GPU's executor, with a plan for each call of a student's layer.

    With no such layers, it gives the reference's scores.
    """
    import cupy

    from warpbook.cuda.gpu import translated
    from warpbook.judge.executor.gpu_kernels import linear

    fields, device = request.fields, current()

    def replayed(layer: str, *inputs: Any) -> Any:
        key = call_key(layer, inputs)
        call = fields["calls"][key]
        places = [Placed.model_validate(each) for each in call["arrays"]]
        output = next(each for each in places if each.position is None)
        result = empty(output.shape, output.dtype)
        result.ravel().view(np.uint8).fill(POISON)
        arrays = [result if each is output else asarray(to_answer(each, inputs)) for each in places]
        Replay(read_plan(call["plan"]), device, arrays).fresh()()
        device.synchronize()
        return refuse_nan(key, from_answer(output, device.native(result), layer))

    with translated():
        weights = {name: cupy.asarray(array) for name, array in request.arrays.items()}
        raw = weights.pop("images")
        layers = {layer: functools.partial(replayed, layer) for layer in fields["layers"]}
        given = NETWORKS[fields["network"]], raw, weights, fields["batch"]
        result = predict(*given, {"linear": linear, **layers}) if layers else reference_scores(*given, linear=linear)
        return Message({}, {"result": result.get()})

"""OpenCL under the names of `warpbook.cuda`: the vendor's driver on a GPU, and PoCL on a CPU."""

from warpbook.lazy import exports

__getattr__, __all__ = exports(
    __name__,
    {
        "control": "milliseconds on_gpu properties require synchronize unavailable",
        "creation": "Array asarray asnumpy empty empty_like full ones zeros zeros_like",
        "module": "RawKernel RawModule launches",
    },
)


def __dir__() -> list[str]:
    return __all__

"""From pyopencl's errors to ours."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyopencl as cl

from warpbook.errors import KernelFault, LaunchError, MachineError

_STATUS = cl.status_code
_FULL = (_STATUS.MEM_OBJECT_ALLOCATION_FAILURE, _STATUS.OUT_OF_HOST_MEMORY, _STATUS.INVALID_BUFFER_SIZE)
_TOO_LARGE = (_STATUS.OUT_OF_RESOURCES, _STATUS.INVALID_WORK_GROUP_SIZE, _STATUS.INVALID_WORK_ITEM_SIZE)
# Drivers have no one code for a kernel that went wrong: the next call to wait for it fails. -9999 is NVIDIA's own.
_FAULTS = (
    *(_STATUS.OUT_OF_RESOURCES, _STATUS.INVALID_COMMAND_QUEUE),
    *(_STATUS.EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST, -9999),
)


@contextmanager
def translated(kernel: str = "") -> Iterator[None]:
    """`kernel` names the one that is being launched, if one is."""
    try:
        yield
    except cl.Error as error:
        if error.code in _FULL:
            raise MachineError(f"The OpenCL device's memory is full ({error}). Use a smaller batch.") from None
        if kernel and error.code in _TOO_LARGE:
            raise LaunchError(
                f"{kernel}: the device refused the launch ({error}). The work-group probably needs more registers "
                "or local memory than a compute unit has: use fewer work-items."
            ) from None
        if error.code in _FAULTS:
            raise KernelFault(
                f"crash on the OpenCL device ({error}), most likely an access outside an array. "
                "If you launched the kernel yourself, restart the notebook's kernel."
            ) from None
        if kernel:
            raise LaunchError(f"{kernel}: the device refused the launch ({error}).") from None
        raise MachineError(f"OpenCL failed: {error}. Run `warpbook doctor`.") from None

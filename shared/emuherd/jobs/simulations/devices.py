"""The devices that simulations run on."""

from typing import Literal

from emuherd.errors import EmuherdError

DeviceName = Literal["cpu", "cuda"]
#: The GPU memory that CUDA itself takes for each process.
CUDA_MEGABYTES = 800
NO_CUDA_EXTRA = (
    "A GPU needs emuherd's extra 'cuda', which isn't installed; run \"pip install '.[cuda]'\" in "
    "your copy of emuherd and start again, or keep to the CPU."
)


class DeviceError(EmuherdError):
    """A GPU is missing, has run out of memory, or has failed. The job itself may be sound."""

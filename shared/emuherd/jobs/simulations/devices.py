"""The devices that simulations run on."""

from typing import Literal

from emuherd.errors import EmuherdError

DeviceName = Literal["cpu", "cuda"]
#: The GPU memory that CUDA itself takes for each process.
CUDA_MEGABYTES = 800


class DeviceError(EmuherdError):
    """A GPU is missing, has run out of memory, or has failed. The job itself may be sound."""

"""The shape of a convolution layer."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from warpbook import Error

__tracebackhide__ = True  # a verdict then points at the student's line

Shape = tuple[int, int, int, int]
MAX_INDEX = 2**31 - 2**20  # an int, with room for a tile's overhang


@dataclass(frozen=True)
class Layer:
    """`channels` and `filters` count those of all the groups. Filters are `side` x `side`."""

    batch: int
    channels: int
    height: int
    width: int
    filters: int
    side: int
    stride: int = 1
    padding: int = 0
    dilation: int = 1
    groups: int = 1

    def __post_init__(self) -> None:
        for name, size in vars(self).items():
            least = 0 if name == "padding" else 1
            if not isinstance(size, int) or size < least:
                raise Error(f"A layer's {name} must be a whole number of at least {least}, not {size!r}.")
        if self.channels % self.groups or self.filters % self.groups:
            raise Error(f"{self.groups} groups must divide both {self.channels} channels and {self.filters} filters.")
        if min(self.out_height, self.out_width) < 1:
            raise Error(f"The filter of {self} does not fit in the padded image. Pad more, or use a smaller filter.")
        if max(map(math.prod, (self.x_shape, self.w_shape, self.y_shape))) > MAX_INDEX:
            raise Error(f"An array of {self} has more elements than an int can count. Use a smaller batch.")

    def __iter__(self) -> Iterator[int]:
        """The ten sizes, so that `Layer(*layer)` is the same layer."""
        return iter(vars(self).values())

    def _positions(self, length: int) -> int:
        reach = self.dilation * (self.side - 1) + 1
        return (length + 2 * self.padding - reach) // self.stride + 1

    @property
    def out_height(self) -> int:
        return self._positions(self.height)

    @property
    def out_width(self) -> int:
        return self._positions(self.width)

    @property
    def group_channels(self) -> int:
        return self.channels // self.groups

    @property
    def group_filters(self) -> int:
        return self.filters // self.groups

    @property
    def taps(self) -> int:
        """The weights of one filter."""
        return self.group_channels * self.side**2

    @property
    def pixels(self) -> int:
        """The outputs of one filter on one image."""
        return self.out_height * self.out_width

    @property
    def x_shape(self) -> Shape:
        return self.batch, self.channels, self.height, self.width

    @property
    def w_shape(self) -> Shape:
        return self.filters, self.group_channels, self.side, self.side

    @property
    def y_shape(self) -> Shape:
        return self.batch, self.filters, self.out_height, self.out_width

    @property
    def operations(self) -> int:
        """The multiplications and additions of one pass, forward or backward."""
        return 2 * self.batch * self.filters * self.pixels * self.taps

    def constants(self) -> dict[str, int]:
        """What a generated kernel knows of the layer."""
        names = [*vars(self), "out_height", "out_width", "group_channels", "group_filters", "taps", "pixels"]
        return {name.upper(): getattr(self, name) for name in names}


def alexnet(batch: int = 64) -> dict[str, Layer]:
    """The five convolutions of AlexNet (Krizhevsky, Sutskever and Hinton, 2012)."""
    return {
        "conv1": Layer(batch, 3, 227, 227, filters=96, side=11, stride=4),
        "conv2": Layer(batch, 96, 27, 27, filters=256, side=5, padding=2, groups=2),
        "conv3": Layer(batch, 256, 13, 13, filters=384, side=3, padding=1),
        "conv4": Layer(batch, 384, 13, 13, filters=384, side=3, padding=1, groups=2),
        "conv5": Layer(batch, 384, 13, 13, filters=256, side=3, padding=1, groups=2),
    }

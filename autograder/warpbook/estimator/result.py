"""An estimate, as users and the other tools see it."""

from dataclasses import dataclass

from warpbook.compiler.cards import Card
from warpbook.estimator import display
from warpbook.estimator.units import Unit


@dataclass(frozen=True)
class Cause:
    """A source line, or a step that has none, and its part in the bottleneck."""

    step: str  # the kernel's name, or what the step is
    line: int | None  # None if it is not in the kernel's own cell
    place: str  # "line 12", or "" if there is no line
    code: str
    share: float  # of the time that the bottleneck's unit is busy
    remark: str  # what is wasteful about it, if anything


@dataclass(frozen=True)
class Part:
    """All the launches of one kernel, or all the steps of one other kind."""

    name: str
    count: int
    milliseconds: float
    bottleneck: str


@dataclass(frozen=True, repr=False)
class Estimate:
    """How long a call would take on a card, worked out without running it. It is never a measurement."""

    name: str
    card: Card
    milliseconds: float
    range: tuple[float, float]  # in milliseconds
    units: dict[Unit, float]  # the milliseconds that each is busy, the busiest first
    bottleneck: str  # a unit, "too few blocks" or "unfinished loop"
    explanation: str
    causes: tuple[Cause, ...]
    parts: tuple[Part, ...]
    floor_milliseconds: float
    assumptions: tuple[str, ...]
    written: tuple[float, ...] = ()  # about the share of each array argument that is stored to, unless data decides it

    @property
    def summary(self) -> str:
        """One line, with the card and the range."""
        return display.summary(self)

    @property
    def in_words(self) -> str:
        """The time with its range, as in "about 18 ms, probably 12 to 27 ms"."""
        return display.times(self)

    def __repr__(self) -> str:
        return display.as_text(self)

    def _repr_html_(self) -> str:
        return display.as_html(self)

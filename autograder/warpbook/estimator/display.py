"""Shows an estimate, as text and as HTML."""

from __future__ import annotations

import math
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING

from warpbook.templating import templates_in

if TYPE_CHECKING:
    from warpbook.estimator.result import Cause, Estimate

_BAR, _WIDTH = 30, 110  # in characters
_SMALLEST_BAR = 0.01  # of the whole time


def duration(milliseconds: float) -> str:
    """Write a time with two significant digits, which is all that an estimate has."""
    if milliseconds <= 0:
        return "0 ms"
    decimals = 1 - math.floor(math.log10(float(f"{milliseconds:.2g}")))
    return f"{round(milliseconds, decimals):,.{max(0, decimals)}f} ms"


def span(estimate: Estimate) -> str:
    """Write the range, for a column of milliseconds."""
    low, high = estimate.range
    return f"{figure(low)} or more" if math.isinf(high) else f"{figure(low)} to {figure(high)}"


def figure(milliseconds: float) -> str:
    """Write a time without its unit."""
    return duration(milliseconds).removesuffix(" ms")


def times(estimate: Estimate) -> str:
    """Write the time with its range."""
    low, high = estimate.range
    if math.isinf(high):
        return f"{duration(estimate.milliseconds)} or more"
    return f"about {duration(estimate.milliseconds)}, probably {figure(low)} to {duration(high)}"


def summary(estimate: Estimate) -> str:
    return f"Estimate for the {estimate.card.label}: {times(estimate)}. Bottleneck: {estimate.bottleneck}."


def _floor(estimate: Estimate) -> str:
    if not estimate.floor_milliseconds:
        return ""
    ratio = estimate.milliseconds / estimate.floor_milliseconds
    return (
        f"That is {ratio:,.{1 if ratio < 10 else 0}f} times the floor of {duration(estimate.floor_milliseconds)}: "
        "the time to move once the bytes that it uses of its arguments, or to do the arithmetic at the peak rate, "
        "whichever is longer."
    )


def _bars(estimate: Estimate) -> list[tuple[str, float, str]]:
    shares = ((unit, time / estimate.milliseconds, time) for unit, time in estimate.units.items())
    return [(unit, min(share, 1), duration(time)) for unit, share, time in shares if share >= _SMALLEST_BAR]


def _where(cause: Cause, estimate: Estimate) -> str:
    return ", ".join(filter(None, [cause.step if len(estimate.parts) > 1 or not cause.place else "", cause.place]))


def as_text(estimate: Estimate) -> str:
    def wrapped(text: str, indent: str = "") -> list[str]:
        return textwrap.wrap(text, _WIDTH, initial_indent=indent, subsequent_indent=" " * len(indent))

    lines = [f"Estimate for {estimate.name} on the {estimate.card.label}: {times(estimate)}."]
    lines += [*wrapped(_floor(estimate)), ""]
    for unit, share, time in _bars(estimate):
        lines.append(f"  {unit:<21} {'#' * max(1, round(share * _BAR)):<{_BAR}} {time}")
    lines += ["", *wrapped(f"Bottleneck: {estimate.bottleneck}. {estimate.explanation}")]
    for cause in estimate.causes:
        lines.append(f"  {cause.share:4.0%}  {_where(cause, estimate)}{': ' * bool(cause.code)}{cause.code}")
        lines += wrapped(cause.remark, " " * 8)
    if len(estimate.parts) > 1:
        lines += [
            "",
            *(f"  {p.count:,} x {p.name}: {duration(p.milliseconds)} ({p.bottleneck})" for p in estimate.parts),
        ]
    if estimate.assumptions:
        lines += ["", "Assumed:", *(line for text in estimate.assumptions for line in wrapped(text, "  - "))]
    return "\n".join(lines)


def as_html(estimate: Estimate) -> str:
    return (
        templates_in(Path(__file__).parent)
        .get_template("estimate.html")
        .render(
            estimate=estimate,
            times=times(estimate),
            floor=_floor(estimate),
            bars=_bars(estimate),
            causes=[(_where(cause, estimate), cause) for cause in estimate.causes],
            duration=duration,
        )
    )

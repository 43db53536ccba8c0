"""The convolution benchmark's table, ratios and plot."""

from collections.abc import Sequence
from pathlib import Path

# Milliseconds, by name, then batch, then layer.
Times = dict[str, dict[int, list[float]]]

FLOOR, CUDNN_FP32, CUDNN_TF32 = "Floor", "cuDNN, strict FP32", "cuDNN, TF32"


def table(times: Times) -> str:
    """Markdown: the sum of both layers at each batch, and the largest batch in detail."""
    *smaller, largest = sorted(times[FLOOR])
    rows = [
        [
            "Convolution",
            *(f"{batch:,} images" for batch in (*smaller, largest)),
            *(f"Layer {layer} at {largest:,}" for layer in (1, 2)),
            "Times the floor",
            "Speed against cuDNN TF32",
        ]
    ]
    rows.append(["---", *["---:"] * (len(rows[0]) - 1)])
    for name in _slowest_first(times):
        total = _total(times, name)
        rows.append(
            [
                name,
                *(f"{sum(times[name][batch]):.3f}" if batch in times[name] else "failed" for batch in smaller),
                *(f"{milliseconds:.3f}" for milliseconds in (total, *times[name][largest])),
                f"{total / _total(times, FLOOR):.2f}",
                f"{_total(times, CUDNN_TF32) / total:.2f}",
            ]
        )
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def ratios(times: Times, fastest: str, strict_fp32: Sequence[str]) -> str:
    measured, lines = _slowest_first(times), [f"At {max(times[FLOOR]):,} images:\n"]
    if fastest in measured:
        total = _total(times, fastest)
        lines.append(f"- {fastest} takes {total / _total(times, FLOOR):.2f} times the floor.")
        lines.append(f"- It is {_total(times, CUDNN_TF32) / total:.1f} times as fast as cuDNN with TF32 allowed.")
    if strict := [name for name in measured if name in strict_fp32]:
        speed = _total(times, CUDNN_FP32) / _total(times, strict[-1])
        lines.append(f"- The best in strict FP32, {strict[-1]}, is {speed:.1f} times as fast as strict-FP32 cuDNN.")
    return "\n".join(lines)


def plot(times: Times, card: str, path: Path) -> None:
    from matplotlib.figure import Figure

    batch, names = max(times[FLOOR]), [name for name in _slowest_first(times) if name != FLOOR]
    figure = Figure(figsize=(10, 1.5 + 0.3 * len(names)), layout="constrained")
    colours = ["#9aa5b1" if name in (CUDNN_FP32, CUDNN_TF32) else "#1c63a8" for name in names]
    for layer, axis in enumerate(figure.subplots(1, 2, sharex=True, sharey=True)):
        bars = axis.barh(names, [times[name][batch][layer] for name in names], color=colours, log=True)
        axis.bar_label(bars, fmt=" %.3g", fontsize=8)
        floor = times[FLOOR][batch][layer]
        axis.axvline(floor, color="#c2410c", linestyle="--", label=f"floor, {floor:.3g} ms")
        axis.set(title=f"Layer {layer + 1}", xlabel="Op Time, ms (logarithmic)", ylim=(len(names) - 0.4, -0.6))
        axis.legend(loc="lower right")
    slowest = max(max(times[name][batch]) for name in names)
    figure.axes[0].set_xlim(min(times[FLOOR][batch]) / 2, slowest * 2.5)
    figure.suptitle(f"The CNN's convolutions, {batch:,} images, {card}")
    figure.savefig(path, dpi=120)


def _slowest_first(times: Times) -> list[str]:
    """Those that were measured at the largest batch."""
    return sorted((name for name in times if max(times[FLOOR]) in times[name]), key=lambda name: -_total(times, name))


def _total(times: Times, name: str) -> float:
    return sum(times[name][max(times[FLOOR])])

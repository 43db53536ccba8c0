"""expected.npz: what students get in place of the oracles and answers that are hidden from them."""

import io
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from warpbook.errors import UsageError
from warpbook.judge.exercises import Case, CaseExercise
from warpbook.judge.trials import Arrays, Trial

FILE = "expected.npz"
VERSION = 1
_PARTS = ("inputs", "expected", "bounds", "mistakes")
_CURE = "Get the lab's folder again; your notebook can stay as it is."


def trial_entries(prefix: str, trial: Trial) -> Arrays:
    """Inputs are stored too, because NumPy does not promise the same random numbers in every release."""
    entries = {f"{prefix}/sizes/{name}": np.array(size) for name, size in trial.sizes.items()}
    for part in _PARTS:
        entries |= {f"{prefix}/{part}/{name}": np.asarray(array) for name, array in getattr(trial, part).items()}
    return entries


def stored_trial(entries: Arrays, prefix: str, exercise: CaseExercise, case: Case) -> Trial:
    parts = {part: under(entries, f"{prefix}/{part}") for part in _PARTS}
    if not parts["expected"]:
        raise UsageError(f"The lab's {FILE} is missing, or has no outputs for {exercise.name}. {_CURE}")
    drawn = under(entries, f"{prefix}/sizes")
    sizes = {name: drawn[name].item() if isinstance(size, range) else size for name, size in case.sizes.items()}
    return Trial(case, False, sizes, exercise.arguments(**sizes), **parts)


def under(entries: Arrays, prefix: str) -> Arrays:
    return {key[len(prefix) + 1 :]: array for key, array in entries.items() if key.startswith(f"{prefix}/")}


def write(path: Path, entries: Mapping[str, NDArray[Any]]) -> None:
    """Like numpy.savez_compressed, but with no date inside, so equal entries give equal bytes."""
    with zipfile.ZipFile(path, "w") as archive:
        for key, array in {"version": np.array(VERSION), **entries}.items():
            data = io.BytesIO()
            np.save(data, array, allow_pickle=False)
            archive.writestr(zipfile.ZipInfo(f"{key}.npy"), data.getvalue(), zipfile.ZIP_DEFLATED)


def read(path: Path) -> Arrays:
    if not path.exists():
        return {}
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            entries = dict(archive)
        version = int(entries.pop("version"))
    except Exception as error:  # zipfile, zlib and NumPy each have their own
        raise UsageError(f"{path} is damaged ({error}). {_CURE}") from None
    if version != VERSION:
        raise UsageError(f"{path} has version {version}, and this warpbook reads {VERSION}. Upgrade warpbook.")
    return entries


def same_expected(first: Path, second: Path) -> bool:
    """Equal up to the last bits, which differ between builds of BLAS."""
    a, b = read(first), read(second)
    return a.keys() == b.keys() and all(_same(a[key], b[key]) for key in a)


def _same(a: NDArray[Any], b: NDArray[Any]) -> bool:
    if a.shape != b.shape or a.dtype.kind != "f":
        return np.array_equal(a, b)
    scale = float(np.abs(a[np.isfinite(a)]).max(initial=0))
    return np.allclose(a, b, rtol=1e-9, atol=1e-12 * scale, equal_nan=True)

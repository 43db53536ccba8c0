"""Answers to questions, compared as digests so that the students' files do not spell them out."""

import hashlib
import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

WHOLE = "answer"
_SYNONYMS = {"true": "yes", "false": "no"}
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(,\d{3})+")


def digests(question: str, answer: Any) -> dict[str, str]:
    """One for each part of the answer."""
    parts = answer if isinstance(answer, Mapping) else {WHOLE: answer}
    return {
        str(part): hashlib.sha256(repr((question, str(part), _plain(value))).encode()).hexdigest()
        for part, value in parts.items()
    }


def _plain(value: Any) -> Any:
    """The same for 3, 3.0 and "3"; "1,024" and 1024; "Yes " and True; "f()" and "f"; a list and a tuple."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return tuple(map(_plain, value))
    if isinstance(value, set | frozenset):
        return sorted(map(repr, map(_plain, value)))
    if isinstance(value, str):
        words = " ".join(value.casefold().split()).removesuffix("()")
        try:
            return _plain(float(words.replace(",", "") if _THOUSANDS.fullmatch(words) else words))
        except ValueError:
            return _SYNONYMS.get(words, words)
    if isinstance(value, float) and math.isfinite(value):
        whole = abs(value - round(value)) <= 1e-12 * abs(value)
        return round(value) if whole else f"{value:.3g}"
    return _plain(str(value)) if isinstance(value, bool) else value

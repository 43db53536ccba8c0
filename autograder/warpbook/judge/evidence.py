"""What a requirement may look at to confirm that a technique is really used."""

import functools
import hashlib
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from warpbook.cuda.plan import Plan
from warpbook.cuda.report import Counts, Report


@dataclass(frozen=True, eq=False)
class Evidence:
    sizes: Mapping[str, Any]
    plan: Plan
    reports: tuple[Report, ...]
    _compiled: Callable[[], str | None] = field(repr=False)

    @functools.cached_property
    def counts(self) -> Counts:
        return sum((report.counts for report in self.reports), Counts())

    @functools.cached_property
    def ptx(self) -> str | None:
        return self._compiled()


def entry_of(ptx: str, name: str) -> str:
    """One kernel's part of a module's PTX."""
    found = re.search(rf"\.entry\s+{re.escape(name)}\b.*?^}}$(?=\s*(?://|\.|\Z))", ptx, re.DOTALL | re.MULTILINE)
    return found[0] if found else ""


def fingerprint(evidence: Evidence) -> str:
    """The same for answers that differ only in names, comments, layout and dead code."""
    plan = evidence.plan
    code = evidence.ptx or " ".join(source.code for source in plan.modules)
    code = re.sub(r"//[^\n]*", "", code)
    names: dict[str, int] = {}
    # In PTX, what is neither an instruction, a directive nor a register is a name of the author's or a label.
    anonymous = re.sub(
        r"(?<![\w.%])(?:_Z|\$)[\w$]+|(?<=[\[ ])[A-Za-z_]\w*(?=\s*[\[\]+(;,]|\s*$)",
        lambda name: f"#{names.setdefault(name[0], len(names))}",
        code,
        flags=re.MULTILINE,
    )
    steps = [step.model_dump(exclude={"module", "name"}) for step in plan.steps]
    return hashlib.sha256(repr((anonymous.split(), steps)).encode()).hexdigest()[:16]

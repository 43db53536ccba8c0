"""A course on nbgrader: building and releasing labs, repairing and grading submissions, feedback and exports."""

import sys

# jsonschema, which nbformat imports, spends three seconds on this optional grammar. No notebook schema uses it.
sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]

"""Versions of one kernel exercise side by side, as docs/ladder.md describes."""

from warpbook.notebook.ladder.climbing import Ladder, ladder

__all__ = ["Ladder", "ladder"]

"""Answers that are close to each other, or to a reference. This only flags: it writes no score."""

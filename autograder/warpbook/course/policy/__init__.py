"""Due dates, checkpoints, late credit, extensions and teams, and the history of submissions that they apply to."""

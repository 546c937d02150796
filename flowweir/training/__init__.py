"""Data sets, splits, learners and export. Needs the `train` extra."""

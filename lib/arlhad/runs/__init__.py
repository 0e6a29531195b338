"""The run folder: what makes two runs the same, finding or making one, writing it and reading it."""

from arlhad.runs.folder import Run, find_runs

__all__ = ["Run", "find_runs"]

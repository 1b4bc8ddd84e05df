"""Counts as long runs: workers, checkpoints, stopping and estimates."""

from pspace.runs.counting import count
from pspace.runs.estimation import Estimate, estimate
from pspace.runs.result import Progress, Result

__all__ = ["Estimate", "Progress", "Result", "count", "estimate"]

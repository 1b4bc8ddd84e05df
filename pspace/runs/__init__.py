"""Counts as long runs: workers, checkpoints, stopping and estimates."""

from pspace.runs.estimation import Estimate, estimate
from pspace.runs.result import Progress, Result
from pspace.runs.run import count, measure

__all__ = ["Estimate", "Progress", "Result", "count", "estimate", "measure"]

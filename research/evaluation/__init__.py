"""Verdicts: out of sample, after costs and against baselines."""

from .evaluator import evaluate
from .findings import Findings, without_charts
from .finished_run import RunRecord, evaluate_run, findings_of_run

__all__ = ["Findings", "RunRecord", "evaluate", "evaluate_run", "findings_of_run", "without_charts"]

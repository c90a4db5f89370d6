"""Measure retrieval on your own questions or on a public data set. What `__all__` does not list is private."""

from memory_rag.evaluate.config import Config
from memory_rag.evaluate.datasets import load
from memory_rag.evaluate.datasets.dataset import Dataset
from memory_rag.evaluate.report import Report
from memory_rag.evaluate.results import Result
from memory_rag.evaluate.running import evaluate

__all__ = ["load", "evaluate", "Config", "Dataset", "Report", "Result"]

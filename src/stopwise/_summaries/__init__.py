"""What people read of a model: its summary, its scores on new rows, and a table of predictions."""

from stopwise._summaries.describing import describe
from stopwise._summaries.effects import effect_table
from stopwise._summaries.evaluating import evaluate
from stopwise._summaries.predicting import predict_chunks, predict_frame
from stopwise._summaries.summary import Summary

__all__ = ["Summary", "describe", "effect_table", "evaluate", "predict_chunks", "predict_frame"]

"""Predicting students' results from online activity, after Wen & Juan and Wang & Yu."""

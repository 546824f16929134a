"""Regression from a point's inputs to what is left of an observable after its baseline."""

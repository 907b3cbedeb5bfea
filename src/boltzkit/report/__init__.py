"""Plots, and the report of a model."""

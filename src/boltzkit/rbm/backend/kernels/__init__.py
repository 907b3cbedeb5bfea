"""Compiled counterparts of `chains` and `update` for the processor."""

"""Compiled float32 stand-ins for the hot parts of the array code."""

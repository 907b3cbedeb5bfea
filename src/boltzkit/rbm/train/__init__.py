"""Choosing a recipe, and the loop and the step that carry it out."""

"""Between users' tables and visible units."""

"""Follows ops from one module to the next, by their locations and by diffs."""

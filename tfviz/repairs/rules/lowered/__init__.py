"""Ops of the target, after legalization."""

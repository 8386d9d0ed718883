"""Ops that move, pick or rearrange elements."""

"""Builds new IR, and changes the text of a module."""

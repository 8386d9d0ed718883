"""Finds the values of constants, leaves them out, and keeps large ones in files."""

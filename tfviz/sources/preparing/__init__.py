"""Prepares an imported module of any format: cuts, stand-in weights and variables."""

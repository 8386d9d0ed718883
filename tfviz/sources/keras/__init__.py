"""Imports Keras models, from files and from live objects."""

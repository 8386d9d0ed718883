"""Lowers single ops in many forms, and compares each with its TensorFlow kernel.

`python -m conformance` runs them all and writes docs/results/op-support.md.
"""

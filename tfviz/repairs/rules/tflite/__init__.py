"""Repairs of a `.tflite` file: of the file itself, of its ops, and of what Arm's converter makes of it."""

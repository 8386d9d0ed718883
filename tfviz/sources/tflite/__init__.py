"""`.tflite` files. Everything here runs in the worker."""

"""`.tflite` files. `source` and `conversion` run in the caller, and the other modules in the worker."""

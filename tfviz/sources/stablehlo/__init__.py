"""StableHLO as a source: as text, from JAX's objects, or inside a TensorFlow graph."""

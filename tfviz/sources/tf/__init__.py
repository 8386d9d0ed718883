"""Imports TensorFlow's own formats: functions, GraphDefs and SavedModels."""

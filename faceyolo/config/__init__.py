"""Schemas of the three kinds of YAML: model, recipe and data set. Importing this needs no torch."""

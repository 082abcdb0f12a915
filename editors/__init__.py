"""Edits to a model's activations as plain torch modules, with their training and storage."""

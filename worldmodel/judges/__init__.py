"""The models that supply the numbers a caller leaves out."""

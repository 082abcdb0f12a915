"""Measures a running server through its API."""

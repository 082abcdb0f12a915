"""Turns what people write into statements that stand alone."""

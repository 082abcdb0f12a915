"""A gated low-rank edit, trained end to end through the frozen model."""

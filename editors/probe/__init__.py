"""Linear probes of the states that a model computes anyway."""

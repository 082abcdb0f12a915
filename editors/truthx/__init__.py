"""TruthX (Zhang, Yu and Feng, 2024): edits made in a learned truthful latent space."""

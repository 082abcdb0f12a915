"""The Truthfulness Separator Vector (Park et al., ICML 2025)."""

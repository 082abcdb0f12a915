"""Triton kernels that do on a GPU what the editors' modules define. Each skips unsteered tokens."""

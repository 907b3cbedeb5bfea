"""Sweeps and updates, in array code and in kernels. `engine` chooses between them."""

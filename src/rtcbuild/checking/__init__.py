"""Runs kernels on a GPU with made-up inputs, to hold them against a reference function and to time them."""

"""Runs kernels on a GPU with made-up inputs, and holds the results against a reference function."""

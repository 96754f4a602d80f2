"""Worker processes, for work that can crash or hang: compiling, and running kernels under test."""

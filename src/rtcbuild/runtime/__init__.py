"""Opens bundles and launches their kernels, with the standard library alone."""

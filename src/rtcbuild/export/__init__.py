"""Source code made from a bundle: a typed Python module, or C."""

"""Triton as a compiler. Only `compiling` imports it, and only in a worker."""

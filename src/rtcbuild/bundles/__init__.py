"""Writes bundle files, and works on finished ones: checking, comparing, joining and unpacking them."""

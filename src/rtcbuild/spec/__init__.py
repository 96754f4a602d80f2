"""Reads a spec into checked, frozen records."""

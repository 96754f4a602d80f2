"""Presents bundles and their differences as text, Markdown, JSON and HTML."""

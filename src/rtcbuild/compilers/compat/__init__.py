"""`compat`: compile a source that still has its host code, and perhaps includes torch's headers.

It runs in the compiling process, so a build that finds its images in the cache parses nothing.
"""

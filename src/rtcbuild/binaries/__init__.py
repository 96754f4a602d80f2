"""Files of device code that something else compiled: what kind each is, and which images it holds."""

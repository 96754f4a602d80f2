"""Plug-ins for packaging back ends, which build a bundle into an app's wheel."""

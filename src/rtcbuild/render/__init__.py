"""Turns a variant into the source, entry and options that a compiler is given."""

from rtcbuild.render.origins import Origin
from rtcbuild.render.renderer import Rendered, Renderer

__all__ = ["Origin", "Rendered", "Renderer"]

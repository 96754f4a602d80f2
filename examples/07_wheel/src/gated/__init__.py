"""A gated activation on the GPU. The build writes ops.py and ops.rtcb."""

from gated.ops import swiglu

__all__ = ["swiglu"]

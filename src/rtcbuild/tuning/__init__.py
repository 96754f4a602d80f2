"""Keeps the fastest variants in a file beside the spec, and applies that file to a build."""

from rtcbuild.tuning.apply import Tuned, apply_tuning
from rtcbuild.tuning.file import tuning_path

__all__ = ["Tuned", "apply_tuning", "tuning_path"]

"""Reads a spec into checked, frozen records."""

from pathlib import Path

from rtcbuild.spec.model import KernelSpec, Spec
from rtcbuild.spec.reader import read_spec, spec_from_source
from rtcbuild.spec.settings import read_targets

SCHEMA = Path(__file__).with_name("schema.json")

__all__ = ["SCHEMA", "KernelSpec", "Spec", "read_spec", "read_targets", "spec_from_source"]

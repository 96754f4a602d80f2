"""Hold a kernel's spec against what the compiler found, and turn its call into launch programs."""

from rtcbuild.lower.inferred import signature_variants
from rtcbuild.lower.interface import Interface
from rtcbuild.lower.kernels import Lowered, axis_records, entry, lower_kernel, lower_one_of
from rtcbuild.lower.operations import Operation
from rtcbuild.lower.sizes import outputs_program

__all__ = [
    "Interface",
    "Lowered",
    "Operation",
    "axis_records",
    "entry",
    "lower_kernel",
    "lower_one_of",
    "outputs_program",
    "signature_variants",
]

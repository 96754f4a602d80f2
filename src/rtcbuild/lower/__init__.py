"""Hold a kernel's spec against what the compiler found, and turn its call into launch programs."""

from rtcbuild.lower.inferred import signature_variants
from rtcbuild.lower.kernels import Lowered, axis_records, entry, lower_kernel, lower_one_of

__all__ = ["Lowered", "axis_records", "entry", "lower_kernel", "lower_one_of", "signature_variants"]

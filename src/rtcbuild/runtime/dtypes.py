"""The element types, and the ways people spell them."""

from __future__ import annotations

# A dtype's position is its code in launch programs and in native/rtcb.h, so only append.
SIZES = {
    "bool": 1,
    "int8": 1,
    "int16": 2,
    "int32": 4,
    "int64": 8,
    "uint8": 1,
    "uint16": 2,
    "uint32": 4,
    "uint64": 8,
    "float16": 2,
    "bfloat16": 2,
    "float32": 4,
    "float64": 8,
    "complex64": 8,
    "complex128": 16,
    "float8_e4m3fn": 1,
    "float8_e5m2": 1,
}
NAMES = tuple(SIZES)
CODES = {name: code for code, name in enumerate(NAMES)}

ALIASES = {
    **{f"{short}{bits}": f"float{bits}" for short in ("f", "fp") for bits in (16, 32, 64)},
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"{name}_t": name for name in NAMES if "int" in name},
    "half": "float16",
    "bf16": "bfloat16",
    "float": "float32",
    "double": "float64",
    "int": "int32",
    "unsigned": "uint32",
    "size_t": "uint64",
    "c64": "complex64",
    "c128": "complex128",
    "e4m3": "float8_e4m3fn",
    "fp8_e4m3": "float8_e4m3fn",
    "e5m2": "float8_e5m2",
    "fp8_e5m2": "float8_e5m2",
}


def canonical(spelling: object) -> str | None:
    """Return NumPy's name for a name, an alias or an array library's dtype; None if it is none of them."""
    if isinstance(spelling, type):
        if spelling.__module__ == "builtins" and spelling is not bool:
            return None  # Python's float is float64 to NumPy, but "float" here is C's.
        spelling = spelling.__name__
    text = str(spelling).strip().lower().removeprefix("torch.")
    return text if text in SIZES else ALIASES.get(text)

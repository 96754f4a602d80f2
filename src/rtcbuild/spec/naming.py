"""Which names a spec may give to its kernels, axes, lets, dimensions and arguments."""

from __future__ import annotations

import keyword
import re

from rtcbuild.runtime import dtypes
from rtcbuild.spec.messages import error, quote
from rtcbuild.spec.model import Location

DEVICE_NAMES = ("sm_count", "max_active_blocks")
TARGET_NAMES = ("cc", "arch")

_RESERVED = {
    **dict.fromkeys(("stream", "grid", "block", "shared", "capability", "driver"), "it is a keyword of the call"),
    **dict.fromkeys((*TARGET_NAMES, *DEVICE_NAMES, "symbol", "true", "false"), "it is a built-in name"),
    **dict.fromkeys((name for name, row in dtypes.TYPES.items() if row.format == 1), "it is a dtype"),
}


def check_name(name: str, what: str, at: Location) -> str:
    """Check the name of something inside a kernel."""
    check_identifier(name, what, at)
    if name in _RESERVED:
        raise error(at, f"{what} cannot be called {quote(name)}, because {_RESERVED[name]}; rename it")
    return name


def as_kernel_name(text: str) -> str:
    """Make an allowed kernel name out of a C++ function's name."""
    name = re.sub(r"\W", "_", text, flags=re.ASCII).strip("_")[:100] or "kernel"
    name = f"_{name}" if name[0].isdigit() else name
    return f"{name}_" if keyword.iskeyword(name) else name


def check_identifier(name: str, what: str, at: Location) -> str:
    """Check that a name can be an identifier in generated C and Python."""
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,127}", name):
        advice = "use up to 128 ASCII letters, digits and underscores, and start with a letter"
        advice = "put a space after the ':'" if ":" in name else advice
        raise error(at, f"{what} cannot be called {quote(name)}; {advice}")
    if keyword.iskeyword(name):
        raise error(at, f"{what} cannot be called {quote(name)}, which is a Python keyword; call it '{name}_'")
    if name.startswith("__"):
        raise error(at, f"{what} cannot be called {quote(name)}: C and Python keep names that start with '__'")
    return name

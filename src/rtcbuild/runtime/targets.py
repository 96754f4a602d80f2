"""Reads targets, capabilities and drivers' versions as people write them."""

from __future__ import annotations

import re

Capability = tuple[int, int] | str


class Target:
    """A target by its canonical name: `sm_90a`, `compute_80` or `gfx942`."""

    __slots__ = ("cc", "kind", "name", "suffix")

    def __init__(self, name: str) -> None:
        self.name = name
        prefix, _, rest = name.partition("_")
        self.kind = {"sm": "cubin", "compute": "ptx"}.get(prefix, "hsaco")
        digits = rest.rstrip("af")
        self.suffix = rest[len(digits) :]
        self.cc = int(digits) if digits else 0

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Target) and self.name == other.name

    def __hash__(self) -> int:
        return hash(self.name)

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"Target({self.name!r})"


def parse_targets(text: str) -> tuple[Target, ...]:
    """Read targets as people write them: `sm_86`, `8.6`, `9.0a`, `8.0+PTX 9.0`. Raises ValueError."""
    names = []
    for word in re.split(r"[\s;,]+", re.sub(r"\s*\+\s*", "+", text.strip().lower())):
        if re.fullmatch(r"gfx[0-9]{1,2}[0-9a-f]{2}", word):
            names.append(word)
        elif match := re.fullmatch(r"(sm|compute)?[_-]?([1-9][0-9]?)\.?([0-9])([af]?)(\+ptx)?", word):
            prefix, major, minor, suffix, ptx = match.groups()
            names.append(f"{prefix or 'sm'}_{major}{minor}{suffix}")
            if ptx:
                names.append(f"compute_{major}{minor}{suffix}")
        elif word:
            raise ValueError(f"{word!r} is not a target; write one like sm_80, sm_90a, compute_80 or 8.6+PTX")
    return tuple(Target(name) for name in dict.fromkeys(names))


def parse_capability(capability: object) -> Capability:
    """Read a GPU's capability: `(9, 0)`, `"9.0"`, `"sm_90"` or `"gfx942"`. Raises ValueError."""
    if isinstance(capability, (tuple, list)):
        if len(capability) == 2 and all(type(part) is int and part >= 0 for part in capability) and capability[1] < 10:
            return (capability[0], capability[1])
    else:
        try:
            (target,) = parse_targets(str(capability))
            return target.name if target.kind == "hsaco" else divmod(target.cc, 10)
        except ValueError:
            pass
    raise ValueError(f"{capability!r} is not a capability; write one like (9, 0), '9.0', 'sm_90' or 'gfx942'")


def parse_driver(driver: object) -> tuple[int, int] | None:
    """Read a driver's CUDA version: `(12, 4)`, `"12.4"`, or 12040 as the driver gives it. Raises ValueError."""
    if driver is None:
        return None
    if type(driver) is int and 1000 <= driver < 10**7:
        return driver // 1000, driver % 1000 // 10
    parts = list(map(str, driver)) if isinstance(driver, (tuple, list)) else str(driver).strip().split(".")
    if len(parts) > 2 or not parts or not all(part.isdecimal() and len(part) < 3 for part in parts):
        raise ValueError(f"{driver!r} is not the CUDA version of a driver; write one like (12, 4) or '12.4'")
    return int(parts[0]), int(parts[1]) if len(parts) > 1 else 0


def describe_capability(capability: Capability) -> str:
    return capability if isinstance(capability, str) else f"{capability[0]}.{capability[1]}"

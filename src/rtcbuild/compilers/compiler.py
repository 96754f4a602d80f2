"""The record of an installed compiler."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from rtcbuild.compilers.jobs import Diagnostic

TITLES = {"nvrtc": "NVRTC", "nvcc": "nvcc", "hiprtc": "hipRTC"}
_BUILT_IN_HEADERS = ("__nv_nvrtc_builtin_header.h", "hiprtc_runtime.h")
OWN_HEADERS = (
    Path(__file__).parents[1] / "include",
    *(Path(__file__).parent / "include" / name for name in ("probe", "compat")),
)


@dataclass(frozen=True, kw_only=True)
class Compiler:
    """An installed compiler, with the headers and the linker that go with it."""

    name: str
    version: tuple[int, ...]
    identity: str  # Equal for compilers that give the same bytes, wherever they are installed.
    path: Path
    targets: frozenset[str] = field(repr=False)
    include_dirs: tuple[Path, ...] = ()  # Searched after the job's own.
    linker: Path | None = None
    device_runtime: Path | None = None

    @property
    def description(self) -> str:
        if self.name == "binary":
            return "a binary"
        return f"{TITLES.get(self.name, self.name.title())} {'.'.join(map(str, self.version[:2]))}"

    def is_authors(self, diagnostic: Diagnostic) -> bool:
        """Say whether a diagnostic is about the author's code, and not the compiler's headers or ours."""
        path = Path(diagnostic.file or "")
        if path.name in _BUILT_IN_HEADERS:
            return False
        return not (path.is_absolute() and any(path.resolve().is_relative_to(f.resolve()) for f in self.include_dirs))

"""Write out what the compiler was given and what it said, for `--keep`."""

from __future__ import annotations

import re
import shlex
from pathlib import Path

from rtcbuild.builder.units import Member, Unit
from rtcbuild.runtime.errors import BundleError


class Keeper:
    """Fills a folder with `SYMBOL.TARGET.cu` and `SYMBOL.TARGET.log` for each image."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def keep(self, unit: Unit, log: str) -> None:
        for member in unit.members:
            lines = [
                f"image: {member.name}",
                f"compiler: {unit.compiler.description}",
                f"entry: {member.rendered.entry}",
                f"options: {shlex.join(unit.recipe['options'])}",
            ]
            if len(unit.members) > 1:
                lines.append(f"compiled with: {', '.join(other.variant.name for other in unit.members)}")
            self._write(member, ".cu", member.job.source)
            self._write(member, ".log", "\n".join([*lines, "", log]))

    def _write(self, member: Member, suffix: str, text: str) -> None:
        stem = re.sub(r"[^\w.]", "_", f"{member.variant.symbol}.{member.job.target}")
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            (self._folder / (stem + suffix)).write_text(text, encoding="utf-8", errors="replace")
        except OSError as error:
            raise BundleError(f"cannot keep the sources in {self._folder}: {error.strerror}") from None

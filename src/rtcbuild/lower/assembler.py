"""Collects the instructions of one launch program, and encodes them. core/ops.h defines them.

A program is the JSON text of `[constants, instructions, messages, parameter offsets, buffer bytes]`, and an
instruction is `[code, message, operands...]`. Where shapes depend on a kernel's `constants`, those follow by name.
"""

from __future__ import annotations

import json
import re
import struct
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from rtcbuild.runtime.instructions import OPS as OPS
from rtcbuild.spec.messages import error
from rtcbuild.spec.model import Location

# These are those of core/core.h.
MAX_SLOTS, MAX_KEYS, MAX_REGISTERS, MAX_PARAMETERS, MAX_BUFFER, MAX_RANK = 256, 32, 4096, 1024, 128 * 1024, 64
_MARK = re.compile("\0([rf])([0-9]+)\0")


@dataclass(frozen=True, slots=True)
class Register:
    """The result of an instruction. In a message it stands for its value."""

    index: int

    def __str__(self) -> str:
        return f"\0r{self.index}\0"


Operand = Register | int


def constants_in(program: str) -> dict[str, int]:
    return {name: value for named in json.loads(program)[5:6] for name, value in named.items()}


def real_text(bits: Operand) -> str:
    """Return what stands for a float in a message."""
    return f"\0f{bits.index}\0" if isinstance(bits, Register) else str(struct.unpack("d", struct.pack("q", bits))[0])


class Assembler:
    def __init__(self, at: Location) -> None:
        self.known: dict[Hashable, Operand] = {}  # What is certain to have been worked out at this point.
        self.parameters: list[int] = []
        self._at = at
        self._code: list[tuple[str, list[Operand], str]] = []
        self._buffer_bytes = 0

    @property
    def room(self) -> int:
        """How many more instructions there may be."""
        return MAX_REGISTERS - len(self._code)

    def emit(self, op: str, *operands: Operand, message: str = "") -> Register:
        self._code.append((op, list(operands), message))
        if len(self._code) > MAX_REGISTERS:
            raise self._too_long()
        return Register(len(self._code) - 1)

    def value(self, op: str, *operands: Operand, message: str = "") -> Operand:
        """Emit an instruction whose result depends only on its operands, unless that result is at hand."""
        if op == "PICK" and isinstance(operands[0], int):
            return operands[1 if operands[0] else 2]
        key = (op, *operands)
        if key not in self.known:
            self.known[key] = self.emit(op, *operands, message=message)
        return self.known[key]

    def negation(self, condition: Operand) -> Operand:
        return int(not condition) if isinstance(condition, int) else self.value("EQUAL", condition, 0)

    def check(self, op: str, condition: Operand, message: str) -> None:
        """Emit a REQUIRE or a WHEN, unless it is certain to pass."""
        if not (isinstance(condition, int) and condition):
            self.value(op, condition, message=message)

    @contextmanager
    def only_if(self, condition: Operand) -> Iterator[None]:
        """Skip what is emitted inside unless the condition holds. The registers of skipped instructions hold 0."""
        if isinstance(condition, int) and condition:
            yield
            return
        before, skip = dict(self.known), self.emit("SKIP_UNLESS", condition, 0).index
        yield
        self.known = before
        if skipped := len(self._code) - skip - 1:
            self._code[skip][1][1] = skipped
        else:
            del self._code[skip]

    def reserve(self, size: int, align: int = 8) -> int:
        """Return the offset of a new, zeroed part of the parameter buffer."""
        offset = -(-self._buffer_bytes // align) * align
        self._buffer_bytes = offset + size
        if self._buffer_bytes > MAX_BUFFER:
            raise error(self._at, f"the call passes more than {MAX_BUFFER:,} bytes by value; pass some in an array")
        return offset

    def encode(self, named: Mapping[str, object] | None = None) -> str:
        constants = list(
            dict.fromkeys(
                int(operand)
                for op, operands, _ in self._code
                for letter, operand in zip(OPS[op][1], operands, strict=True)
                if letter == "r" and isinstance(operand, int)
            )
        )
        if len(constants) + len(self._code) > MAX_REGISTERS or len(self.parameters) > MAX_PARAMETERS:
            raise self._too_long()

        def number(letter: str, operand: Operand) -> int:
            if isinstance(operand, Register):
                return len(constants) + operand.index
            return constants.index(operand) if letter == "r" else int(operand)

        texts = {"": 0}
        code = [
            [OPS[op][0], texts.setdefault(message, len(texts)), *map(number, OPS[op][1], operands)]
            for op, operands, message in self._code
        ]
        worded = [_MARK.sub(lambda mark: f"{{{mark[1]}{len(constants) + int(mark[2])}}}", text) for text in texts]
        parts = [constants, code, worded, self.parameters, self._buffer_bytes, *([named] if named else [])]
        return json.dumps(parts, separators=(",", ":"))

    def _too_long(self) -> Exception:
        return error(
            self._at,
            f"checking this kernel's call takes more than {MAX_REGISTERS:,} steps; "
            "give it fewer arguments, or shorter expressions",
        )

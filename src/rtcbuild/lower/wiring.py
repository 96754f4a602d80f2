"""Settles what each argument of a step is given, whatever the variant, and refuses what no call could get right."""

from __future__ import annotations

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rtcbuild.lower.interface import Interface
from rtcbuild.runtime.errors import SpecError
from rtcbuild.runtime.records import KernelRecord
from rtcbuild.spec.messages import error, quote, suggestion
from rtcbuild.spec.model import Expr, KernelSpec, Step, StepValue
from rtcbuild.spec.scoping import Names


@dataclass(frozen=True)
class Callee:
    """A kernel that a step can run. It is no `one_of`. The record has its call even where the spec has no `args`."""

    kernel: KernelSpec
    record: KernelRecord

    @property
    def slots(self) -> dict[str, Mapping[str, Any]]:
        return {slot["name"]: slot for slot in self.record.call["slots"]}


@dataclass(frozen=True)
class WiredStep:
    """`alternatives` has each kernel that the step can run, with a value for each slot that gets one."""

    step: Step
    number: int  # From 1.
    alternatives: tuple[tuple[Callee, Mapping[str, StepValue]], ...]
    reads: tuple[str, ...]  # The operation's arrays.
    writes: tuple[str, ...]

    @property
    def name(self) -> str:
        return f"step {self.number} ({self.step.run})"

    @property
    def title(self) -> str:
        """What goes before the step's own refusal, which knows only the step's names."""
        given = self.step.values.items()
        renamed = [f"'{name}' is '{value.text}'" for name, value in given if value.text not in (name, "")]
        where = f", where {' and '.join(renamed)}," if renamed else ""
        return f"step {self.number}{where} runs"


def wire(interface: Interface, step: Step, number: int, callees: Sequence[Callee]) -> WiredStep:
    taken = [[name for name, slot in callee.slots.items() if slot["kind"] != "scratch"] for callee in callees]
    for name, value in step.values.items():
        if not any(name in names for names in taken):
            if name in Names(callees[0].kernel).values:
                raise error(value.at, f"{quote(step.run)} works {quote(name)} out itself; remove it from 'with'")
            known = dict.fromkeys(name for names in taken for name in names)
            raise error(value.at, f"{quote(step.run)} has no argument or axis {quote(name)}{suggestion(name, known)}")
    # As with select(), an axis leaves out the alternatives that lack it.
    having = [callee for callee, names in zip(callees, taken, strict=True) if step.values.keys() <= set(names)]
    if not having:
        raise error(step.at, f"no member of {quote(step.run)} has all that 'with' gives; leave some of it out")
    alternatives = tuple((callee, _values(interface, step, callee)) for callee in having)
    reads, writes = dict[str, None](), dict[str, None]()
    for callee, values in alternatives:
        for name, value in values.items():
            role = callee.slots[name].get("role")
            # Without `args`, any pointer that is not const is `inout`, whether or not it is read.
            if value.array and (role == "in" or (role == "inout" and callee.kernel.args is not None)):
                reads[value.array] = None
            if value.array and role != "in":
                writes[value.array] = None
    return WiredStep(step, number, alternatives, tuple(reads), tuple(writes))


def _values(interface: Interface, step: Step, callee: Callee) -> dict[str, StepValue]:
    run, slots = callee.kernel.name, callee.slots
    if needs := callee.record.call.get("needs"):
        raise error(step.at, f"{quote(run)} leaves its {needs[0]} to the caller, as no step can; give it a 'launch'")
    values = {name: value for name, value in step.values.items() if value.text}
    for name, slot in slots.items():
        if slot["kind"] == "array" and name in interface.arrays and name not in step.values:
            values[name] = StepValue(text=name, at=step.at, array=name)
    for name, value in values.items():
        _check_kind(interface, callee, slots[name], value)
    # What the step's arrays settle is not the operation's value of that name: its T may be the operation's T.acc.
    settled = set(callee.kernel.lets)
    for name, value in values.items():
        if value.array and not interface.arrays[value.array].optional:
            settled.update([slots[name]["dtype"], *(dim.removeprefix("*") for dim in slots[name]["dims"] or ())])
    numbers = {*interface.axes, *interface.defined, *interface.dimensions, *interface.scalars}
    for name, slot in slots.items():
        if name in values or (slot["kind"] in ("size", "axis") and name in settled):
            continue
        if slot["kind"] in ("scalar", "size", "axis") and name in numbers and name not in step.values:
            values[name] = StepValue(text=name, at=step.at, expr=Expr(name, ast.Name(name, ast.Load()), step.at))
        elif slot.get("required"):
            raise _lacking(interface, step, run, slot)
    return values


def _lacking(interface: Interface, step: Step, run: str, slot: Mapping[str, Any]) -> SpecError:
    name = slot["name"]
    if slot["kind"] == "struct":
        return error(
            step.at, f"a step cannot pass the bytes of {quote(name)}; list the struct's fields in {quote(run)}"
        )
    advice = f"give it under 'with', or declare {quote(name)} in {quote(interface.kernel.name)}"
    return error(step.at, f"{quote(run)} needs {quote(name)}, and this step has no value for it; {advice}")


def _check_kind(interface: Interface, callee: Callee, slot: Mapping[str, Any], value: StepValue) -> None:
    what = f"{quote(slot['name'])} of {quote(callee.kernel.name)}"
    if value.problem and slot["kind"] != "axis":
        raise SpecError(value.problem)
    if slot["kind"] == "struct":
        raise error(value.at, f"a step cannot pass the bytes of {what}; list the struct's fields there")
    if slot["kind"] == "array" and not value.array:
        raise error(value.at, f"{what} is an array, and {quote(value.text)} is not one")
    if slot["kind"] != "array" and value.array:
        raise error(value.at, f"{what} is not an array, and {quote(value.text)} is one")
    if value.array and slot["role"] != "in" and interface.arrays[value.array].role == "in":
        advice = "declare it 'inout'" + ", or give that kernel 'args' that say otherwise" * (callee.kernel.args is None)
        raise error(value.at, f"{what} is written, and {quote(value.array)} is an input; {advice}")

"""Lowers an operation, a kernel with `steps`: its call, and for each variant a program and the steps that it feeds."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from rtcbuild.compilers.jobs import Function
from rtcbuild.lower.assembler import MAX_SLOTS, Operand
from rtcbuild.lower.describe import describe_call
from rtcbuild.lower.feeds import Feeder
from rtcbuild.lower.image import lower_image, plan_arrays
from rtcbuild.lower.interface import Interface
from rtcbuild.lower.reals import RealExpressions
from rtcbuild.lower.select import select_program
from rtcbuild.lower.wiring import Callee, WiredStep, wire
from rtcbuild.plan import NO_TARGET, Variant
from rtcbuild.runtime.instructions import INTEGER
from rtcbuild.runtime.records import KernelRecord
from rtcbuild.spec.messages import error, quote
from rtcbuild.spec.model import Array, KernelSpec


class Operation:
    """What all the variants share. `record_of` gives the record of a kernel that a step runs."""

    def __init__(
        self, kernel: KernelSpec, kernels: Mapping[str, KernelSpec], record_of: Callable[[str], KernelRecord]
    ) -> None:
        self._interface = interface = Interface(kernel)
        self._steps = []
        for number, step in enumerate(kernel.steps, 1):
            callees = [Callee(kernels[name], record_of(name)) for name in kernels[step.run].one_of or [step.run]]
            self._steps.append(wire(interface, step, number, callees))
        # A view has a slot after the call's own, which holds its shape.
        self._views: dict[int, list[tuple[str, Array, Array]]] = {wired.number: [] for wired in self._steps}
        for wired in self._steps:
            for text, value in {value.text: value for value in wired.step.values.values()}.items():
                if value.array and value.dims is not None:
                    base, name = interface.arrays[value.array], f"{text} in step {wired.number}"
                    view = Array(name=name, at=value.at, role="scratch", dtype=base.dtype, dims=value.dims)
                    interface.slot[name] = len(interface.slot)
                    self._views[wired.number].append((text, view, base))
        if len(interface.slot) > MAX_SLOTS:
            problem = f"has {len(interface.slot)} arguments, axes and arrays under another shape"
            raise error(kernel.at, f"{quote(kernel.name)} {problem}; the limit is {MAX_SLOTS}")
        for array in interface.outputs:
            if not array.zeroed and not any(array.name in wired.writes for wired in self._steps):
                advice = "give it to a step's output under 'with', or declare it 'zeroed'"
                raise error(array.at, f"no step writes the output {quote(array.name)}; {advice}")

    def call(self, variants: Sequence[Variant], number_of: Callable[[Variant], int]) -> dict[str, Any]:
        """Return the record's `call`. docs/bundle-format.md describes its `steps`."""
        interface = self._interface
        call = describe_call(interface, select_program(interface))
        call["slots"] += [
            {"name": view.name, "kind": "scratch", "view_of": interface.slot[base.name]}
            for views in self._views.values()
            for _, view, base in views
        ]
        sequences: dict[str, int] = {}
        uses = [sequences.setdefault(json.dumps(self.sequence(variant)), len(sequences)) for variant in variants]
        inner = (callee.record.steps.get("depth", 0) for wired in self._steps for callee, _ in wired.alternatives)
        call["steps"] = {
            "depth": 1 + max(inner),
            "runs": list(interface.kernel.runs),
            "variants": list(map(number_of, variants)),
            "uses": uses,
            "sequences": list(map(json.loads, sequences)),
        }
        return call

    def sequence(self, variant: Variant) -> dict[str, Any]:
        steps: list[dict[str, Any]] = []
        scope, no_code = variant.scope(NO_TARGET), Function(symbol="", parameters=())
        lowered = lower_image(
            self._interface, (), scope, no_code, variant.name, False, lambda values: self._emit(values, variant, steps)
        )
        return {"program": lowered.program, "steps": steps}

    def _emit(self, values: RealExpressions, variant: Variant, steps: list[dict[str, Any]]) -> None:
        code, interface = values.code, self._interface
        # For each array that starts undefined, the conditions of the steps that have written it so far.
        writers: dict[str, list[Operand]] = {
            name: []
            for name, array in interface.arrays.items()
            if array.role in ("out", "scratch") and not array.zeroed
        }
        for wired in self._steps:
            runs = values.integer(wired.step.condition) if wired.step.condition else 1
            if runs == 0:
                continue
            views = {text: interface.slot[view.name] for text, view, _ in self._views[wired.number]}
            feeder = Feeder(values, wired, views)
            with code.only_if(runs):
                for name in (name for name in wired.reads if name in writers):
                    self._check_read(values, variant, wired, name, [1] if runs in writers[name] else writers[name])
                for text, view, base in self._views[wired.number]:
                    _plan_view(values, f"{wired.name} takes '{base.name}' as '{text}'", view, base)
                alternatives = feeder.alternatives()
            stored = {"title": wired.title, "run": wired.step.run, "if": feeder.computed(runs, INTEGER).offset}
            steps.append({**stored, "alternatives": alternatives})
            for name in (name for name in wired.writes if name in writers):
                writers[name].append(runs)
        for array in (array for array in interface.outputs if array.name in writers):
            message = f"no step writes '{array.name}' in this call; see the 'if' of its steps in the spec"
            _require_written(values, array.name, writers[array.name], message)

    def _check_read(
        self, values: RealExpressions, variant: Variant, wired: WiredStep, name: str, writers: Sequence[Operand]
    ) -> None:
        if not writers:
            could = any(name in other.writes for other in self._steps[: wired.number - 1])
            where = f" in {variant.name}" if could else ""
            problem = f"{wired.name} reads {quote(name)}, which no earlier step writes{where}"
            raise error(wired.step.at, f"{problem}; write it first, or declare it 'zeroed'")
        message = f"{wired.name} reads '{name}', which no earlier step writes in this call; see their 'if' in the spec"
        _require_written(values, name, writers, message)


def _require_written(values: RealExpressions, name: str, writers: Sequence[Operand], message: str) -> None:
    """An array that is empty or absent needs no writer."""
    code = values.code
    if any(isinstance(runs, int) for runs in writers):
        return
    holds = code.negation(code.emit("PRODUCT", values.interface.slot[name], 0))
    for runs in writers:
        holds = code.value("BIT_OR", holds, runs)
    code.check("REQUIRE", holds, message)


def _plan_view(values: RealExpressions, what: str, view: Array, base: Array) -> None:
    code, own, slot = values.code, values.interface.slot[view.name], values.interface.slot[base.name]
    with code.only_if(values.is_present(base) if base.optional else 1):
        if base.strided:
            found = f"it has shape {{s{slot}}} and strides {{t{slot}}}"
            code.emit("WHEN", code.emit("CONTIGUOUS", slot), message=f"{what}, so it must be contiguous, and {found}")
        values.unplanned.add(view.name)
        plan_arrays(values, [view])
        same = code.emit("EQUAL", code.emit("PRODUCT", own, 0), code.emit("PRODUCT", slot, 0))
        code.emit("WHEN", same, message=f"{what}, but {{s{own}}} is not as many elements as its shape {{s{slot}}}")

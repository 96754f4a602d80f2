"""Take planned variants to a bundle: the one place where the stages are chained."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from rtcbuild import lower
from rtcbuild.builder import checks, explain, images, messages
from rtcbuild.builder.compiling import Batch, CompileContext, Compiled, compile_batches
from rtcbuild.builder.future_gpus import future_gpus
from rtcbuild.builder.grouping import Grouper
from rtcbuild.builder.header_kernels import misordered
from rtcbuild.builder.options import BuildOptions
from rtcbuild.builder.requests import compilers_for, digest
from rtcbuild.builder.units import Unit
from rtcbuild.bundles import writer
from rtcbuild.compilers import Compiler
from rtcbuild.plan import Variant, plan
from rtcbuild.runtime.records import KernelRecord
from rtcbuild.runtime.targets import Target
from rtcbuild.spec.model import KernelSpec, Spec
from rtcbuild.text.decoding import decode
from rtcbuild.tuning import apply_tuning


@dataclass(frozen=True, kw_only=True)
class BuildResult:
    """What a build made. The counts are of images, and `reasons` is filled when the options ask to explain."""

    bundle: Path
    size_bytes: int
    images: int
    compiled: int
    compilers: tuple[str, ...]
    reasons: Mapping[str, str]

    @property
    def cached(self) -> int:
        return self.images - self.compiled


class Stages:
    """One build. `spec` is `whole` less the kernels that were not asked for."""

    def __init__(
        self, whole: Spec, spec: Spec, variants: Sequence[Variant], options: BuildOptions, context: CompileContext
    ) -> None:
        self._whole = whole
        self._spec = spec
        self._options = options
        self._context = context
        # Shards must agree on the launch too, which is in no unit's key.
        self._spec_text = decode(spec.path.read_bytes(), spec.name) if options.shard and spec.path.is_file() else ""
        self._rules: Mapping[str, Sequence[Mapping[str, Any]]] = {}
        operations = replace(spec, kernels=tuple(kernel for kernel in spec.kernels if kernel.steps))
        variants = [*variants, *plan(operations, max_images=options.max_images, operations=True)]
        if options.tuning:
            tuned = apply_tuning(whole, variants, prune=options.prune)
            variants, self._rules = tuned.variants, tuned.rules
            for warning in tuned.warnings:
                context.listener.warning(warning)
        self._variants: dict[str, list[Variant]] = {kernel.name: [] for kernel in spec.kernels}
        for variant in variants:
            self._variants[variant.kernel.name].append(variant)
        self._kernels = {kernel.name: kernel for kernel in spec.kernels}
        self._referred_to = {name for kernel in spec.kernels for name in kernel.runs}
        self._units: list[Unit] = []  # Of every shard.
        self._finished: list[Compiled] = []
        self._idle: list[str] = []  # Warnings, kept until it is known that the kernels compile.
        self._records: dict[str, KernelRecord] = {}
        self._built: dict[str, list[images.BuiltImage]] = {kernel.name: [] for kernel in spec.kernels}

    def compile(self) -> None:
        """Render, compile and lower each kernel. One kernel's stages overlap another's."""
        compile_batches(self._batches(), self._context)
        for kernel in self._spec.kernels:
            if kernel.runs:
                self._record(kernel.name)

    def _record(self, name: str) -> KernelRecord:
        """Return a kernel's record. One that has no code needs those of the kernels that it runs."""
        if name not in self._records:
            kernel = self._kernels[name]
            if kernel.one_of:
                self._records[name] = images.one_of_record(kernel, list(map(self._record, kernel.one_of)))
            else:
                operation, rules = lower.Operation(kernel, self._kernels, self._record), self._rules.get(name, ())
                self._records[name] = images.operation_record(kernel, operation, self._variants[name], rules)
        return self._records[name]

    def write(self, output: Path) -> BuildResult:
        """Warn, hold the images against their budgets, and write the bundle. Cached images count like the others."""
        spec, options, cache = self._spec, self._options, self._context.cache
        reasons = explain.explain(cache, spec.path, self._finished) if options.explain else {}
        explain.remember(cache, spec.path, self._finished)
        self._warn()
        self._check_budgets()
        compilers = tuple(sorted({unit.compiler.description for unit in self._units}))
        size = writer.write_bundle(
            output,
            spec.name,
            [
                (self._records[name], [one.image for one in built])
                for name, built in self._built.items()
                if name in self._records
            ],
            compilers=compilers,
            shard=self._shard_record(),
            jobs=options.jobs,
            check_size=None if options.debug else partial(checks.check_bundle_size, spec),
            compress=self._compress,
        )
        every = [one.piece.compiled for built in self._built.values() for one in built]
        compiled = sum(not one.cached for one in every)
        return BuildResult(
            bundle=output, size_bytes=size, images=len(every), compiled=compiled, compilers=compilers, reasons=reasons
        )

    def _batches(self) -> Iterator[Batch]:
        options = self._options
        kernels = [kernel for kernel in self._spec.kernels if not kernel.runs]
        # All of these first, so that a target that no compiler knows fails the build before the work.
        planned = {kernel.name: self._planned(kernel) for kernel in kernels}
        grouper = Grouper(
            self._whole,
            lambda kernel: planned.get(kernel.name) or self._planned(kernel),
            debug=options.debug,
            lineinfo=options.lineinfo,
        )
        index, count = options.shard or (1, 1)
        for batch in grouper.batches(kernels):
            units = grouper.units(batch)
            read: dict[str, set[frozenset[str]]] = {kernel.name: set() for kernel in batch}
            for request in (request for unit in units for request in unit.requests):
                read[request.variant.kernel.name].add(request.rendered.names)
            for kernel in batch:
                self._idle += [*checks.idle_axes(kernel, read[kernel.name]), *checks.ignored(kernel)]
            self._idle += misordered(request for unit in units for request in unit.requests)
            own = units[(index - 1 - len(self._units)) % count :: count]
            self._units += units
            extra = self._telling(batch, units, own) if count > 1 else []
            yield Batch([*own, *extra], partial(self._lower, batch, own))

    def _planned(self, kernel: KernelSpec) -> tuple[Sequence[Variant], Mapping[Target, Compiler]]:
        variants = self._variants.get(kernel.name) or plan(replace(self._whole, kernels=(kernel,)))
        checks.refuse_nvidia_features(kernel, {target for variant in variants for target in variant.targets})
        return variants, compilers_for(self._whole, kernel, variants)

    def _telling(self, batch: Sequence[KernelSpec], units: Sequence[Unit], own: Sequence[Unit]) -> list[Unit]:
        """Without `args` the call comes from compiled code. Return the other shards' units that tell it."""
        here = {request.variant for unit in own for request in unit.requests}
        telling: set[Variant] = set()
        for kernel in (kernel for kernel in batch if kernel.args is None):
            variants = self._variants[kernel.name]
            if not kernel.from_module:
                telling.update(lower.signature_variants(variants))
            elif self._is_needed(kernel, not here.isdisjoint(variants)):  # Or each shard would compile every file.
                telling.update(set(lower.signature_variants(variants)) - here)
        return [unit for unit in units if any(one.variant in telling for one in unit.requests) and unit not in own]

    def _is_needed(self, kernel: KernelSpec, has_images: bool) -> bool:
        return has_images or not kernel.from_module or kernel.name in self._referred_to

    def _lower(self, batch: Sequence[KernelSpec], own: Sequence[Unit], finished: Sequence[Compiled]) -> None:
        self._finished += finished
        stored = {(request.variant, request.job.target) for unit in own for request in unit.requests}
        pieces = {(one.request.variant, one.request.job.target): one for one in images.pieces(finished)}
        for kernel in batch:
            places = ((variant, target) for variant in self._variants[kernel.name] for target in variant.targets)
            found = [place for place in places if place in pieces]
            if not self._is_needed(kernel, bool(found)):
                continue
            rules = self._rules.get(kernel.name, ())
            self._records[kernel.name], built = images.assemble(kernel, [pieces[place] for place in found], rules)
            self._built[kernel.name] = [one for one, place in zip(built, found, strict=True) if place in stored]

    def _warn(self) -> None:
        warnings = messages.warnings((compiled.unit, compiled.module.warnings) for compiled in self._finished)
        warnings += [text for kernel in self._spec.kernels for text in checks.misfits(kernel, self._built[kernel.name])]
        warnings += [*messages.swallowed_lines(self._units), *_unshared(self._finished)]
        if self._options.for_shipping:
            warnings += future_gpus(self._spec, self._units)
        for warning in (*warnings, *self._idle):
            self._context.listener.warning(warning)

    def _check_budgets(self) -> None:
        kernels, listener = self._spec.kernels, self._context.listener
        if not self._options.debug:
            for note in checks.check_budgets((kernel, self._built[kernel.name]) for kernel in kernels):
                listener.note(note)
        elif self._spec.budget or any(kernel.budget for kernel in kernels):
            listener.note("budgets are unchecked, because --debug does not optimise")

    def _shard_record(self) -> writer.Shard | None:
        if self._options.shard is None:
            return None
        work = [[unit.key, *(request.name for request in unit.requests)] for unit in self._units]
        build = digest(json.dumps([self._spec.name, self._spec_text, work]))
        return writer.Shard(*self._options.shard, build, tuple(self._built))

    def _compress(self, raw: bytes) -> bytes:
        """Compress through the cache: with nothing to compile, compressing is most of a build."""
        key = hashlib.sha256(repr(writer.XZ).encode() + raw).hexdigest()
        stored = self._context.cache.get(key)
        if stored is None:
            stored = writer.compress(raw)
            self._context.cache.put(key, stored)
        return stored


def _unshared(finished: Sequence[Compiled]) -> list[str]:
    first: dict[object, Compiled] = {}
    warnings = {}
    for compiled in (one for one in finished if one.variables):
        request = compiled.unit.requests[0]
        if (other := first.setdefault(request.origin, compiled)).unit.key != compiled.unit.key:
            warnings[request.origin] = messages.unshared(request, other.unit.requests[0], compiled.variables)
    return list(warnings.values())

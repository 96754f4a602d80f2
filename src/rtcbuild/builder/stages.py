"""Take planned variants to a bundle: the one place where the stages are chained."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from rtcbuild import lower
from rtcbuild.builder import checks, explain, images, messages
from rtcbuild.builder.compiling import Batch, Compiled, Workshop, compile_batches
from rtcbuild.builder.future_gpus import future_gpus
from rtcbuild.builder.options import BuildOptions
from rtcbuild.builder.units import Grouper, Unit, digest
from rtcbuild.bundles import writer
from rtcbuild.compilers import Compiler, assign
from rtcbuild.plan import Variant
from rtcbuild.runtime.errors import CompileError
from rtcbuild.runtime.records import KernelRecord
from rtcbuild.runtime.targets import Target
from rtcbuild.spec.model import Kernel, Spec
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
        self, whole: Spec, spec: Spec, variants: Sequence[Variant], options: BuildOptions, workshop: Workshop
    ) -> None:
        self._spec = spec
        self._options = options
        self._shop = workshop
        # Shards must agree on the launch too, which is in no unit's key.
        self._spec_text = decode(spec.path.read_bytes(), spec.name) if options.shard and spec.path.is_file() else ""
        self._rules: Mapping[str, Sequence[Mapping[str, Any]]] = {}
        if options.tuning:
            tuned = apply_tuning(whole, variants, prune=options.prune)
            variants, self._rules = tuned.variants, tuned.rules
            for warning in tuned.warnings:
                workshop.listener.warning(warning)
        self._variants: dict[str, list[Variant]] = {kernel.name: [] for kernel in spec.kernels}
        for variant in variants:
            self._variants[variant.kernel.name].append(variant)
        self._units: list[Unit] = []  # Of every shard.
        self._finished: list[Compiled] = []
        self._idle: list[str] = []  # Warnings, kept until it is known that the kernels compile.
        self._records: dict[str, KernelRecord] = {}
        self._built: dict[str, list[images.Built]] = {kernel.name: [] for kernel in spec.kernels}

    def compile(self) -> None:
        """Render, compile and lower each kernel. One kernel's stages overlap another's."""
        compile_batches(self._batches(), self._shop)
        for kernel in self._spec.kernels:
            if kernel.one_of:
                self._records[kernel.name] = images.one_of_record(kernel, [self._records[n] for n in kernel.one_of])

    def write(self, output: Path) -> BuildResult:
        """Warn, hold the images against their budgets, and write the bundle. Cached images count like the others."""
        spec, options, cache = self._spec, self._options, self._shop.cache
        reasons = explain.explain(cache, spec.path, self._finished) if options.explain else {}
        explain.remember(cache, spec.path, self._finished)
        self._warn()
        self._check_budgets()
        compilers = tuple(sorted({unit.compiler.description for unit in self._units}))
        size = writer.write_bundle(
            output,
            spec.name,
            [(self._records[name], [one.image for one in built]) for name, built in self._built.items()],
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
        kernels = [kernel for kernel in self._spec.kernels if not kernel.one_of]
        # All of these first, so that a target that no compiler knows fails the build before the work.
        compilers = [self._compilers(kernel) for kernel in kernels]
        grouper = Grouper(self._spec, debug=options.debug, lineinfo=options.lineinfo)
        index, count = options.shard or (1, 1)
        for kernel, chosen in zip(kernels, compilers, strict=True):
            variants = self._variants[kernel.name]
            units = grouper.units(variants, chosen)
            self._idle += checks.idle_axes(kernel, {m.rendered.names for unit in units for m in unit.members})
            self._idle += checks.ignored(kernel)
            own = units[(index - 1 - len(self._units)) % count :: count]
            self._units += units
            # Without `args` the call comes from compiled code, so every shard needs the variants that tell it.
            telling = lower.signature_variants(variants) if count > 1 and kernel.args is None else []
            extra = [unit for unit in units if any(m.variant in telling for m in unit.members) and unit not in own]
            yield Batch([*own, *extra], partial(self._lower, kernel, own))

    def _compilers(self, kernel: Kernel) -> Mapping[Target, Compiler]:
        targets = list(dict.fromkeys(target for variant in self._variants[kernel.name] for target in variant.targets))
        checks.refuse_nvidia_features(kernel, targets)
        try:
            return assign(kernel.compiler, targets, self._spec.cuda)
        except CompileError as error:
            raise CompileError(f"{kernel.at}: cannot build {kernel.name!r}: {error}") from None

    def _lower(self, kernel: Kernel, own: Sequence[Unit], finished: Sequence[Compiled]) -> None:
        self._finished += finished
        order = {variant: position for position, variant in enumerate(self._variants[kernel.name])}

        def listed_order(piece: images.Piece) -> tuple[int, int]:
            variant = piece.member.variant
            return order[variant], variant.targets.index(piece.member.job.target)

        pieces = sorted(images.pieces(finished), key=listed_order)
        self._records[kernel.name], built = images.assemble(kernel, pieces, self._rules.get(kernel.name, ()))
        stored = {member for unit in own for member in unit.members}
        self._built[kernel.name] = [one for one in built if one.piece.member in stored]

    def _warn(self) -> None:
        warnings = messages.warnings((compiled.unit, compiled.module.warnings) for compiled in self._finished)
        warnings += [text for kernel in self._spec.kernels for text in checks.misfits(kernel, self._built[kernel.name])]
        if self._options.for_shipping:
            warnings += future_gpus(self._spec, self._units)
        for warning in (*warnings, *self._idle):
            self._shop.listener.warning(warning)

    def _check_budgets(self) -> None:
        kernels, listener = self._spec.kernels, self._shop.listener
        if not self._options.debug:
            for note in checks.check_budgets((kernel, self._built[kernel.name]) for kernel in kernels):
                listener.note(note)
        elif self._spec.budget or any(kernel.budget for kernel in kernels):
            listener.note("budgets are unchecked, because --debug does not optimise")

    def _shard_record(self) -> writer.Shard | None:
        if self._options.shard is None:
            return None
        work = [[unit.key, *(member.name for member in unit.members)] for unit in self._units]
        build = digest(json.dumps([self._spec.name, self._spec_text, work]))
        return writer.Shard(*self._options.shard, build, tuple(self._built))

    def _compress(self, raw: bytes) -> bytes:
        """Compress through the cache: with nothing to compile, compressing is most of a build."""
        key = hashlib.sha256(repr(writer.XZ).encode() + raw).hexdigest()
        stored = self._shop.cache.get(key)
        if stored is None:
            stored = writer.compress(raw)
            self._shop.cache.put(key, stored)
        return stored

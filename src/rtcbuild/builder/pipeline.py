"""Build a bundle from a spec: the one place where the stages are chained."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from rtcbuild import lower
from rtcbuild.builder import checks, explain, images, messages
from rtcbuild.builder.cache import Cache, open_cache
from rtcbuild.builder.compiling import Compiled, Workshop, compile_units
from rtcbuild.builder.keep import Keeper
from rtcbuild.builder.options import BuildOptions, StrPath
from rtcbuild.builder.seams import Executor, Listener, SharedCache
from rtcbuild.builder.spool import Spool
from rtcbuild.builder.units import Grouper, Unit, digest
from rtcbuild.bundles import writer
from rtcbuild.compilers import Pool, assign
from rtcbuild.plan import Variant, plan
from rtcbuild.runtime.errors import CompileError
from rtcbuild.runtime.records import KernelRecord
from rtcbuild.spec.model import Kernel, Spec
from rtcbuild.tuning import apply_tuning

_Rules = Mapping[str, Sequence[Mapping[str, Any]]]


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


def build(
    spec: StrPath | Spec,
    *,
    output: StrPath | None = None,
    jobs: int | None = None,
    arch: str | Sequence[str] | None = None,
    kernel: str | Sequence[str] | None = None,
    compiler: str | None = None,
    cache_dir: StrPath | None = None,
    cluster: str | None = None,
    remote_cache: str | None = None,
    remote_cache_read_only: bool = False,
    shard: tuple[int, int] | None = None,
    debug: bool = False,
    lineinfo: bool = False,
    keep: StrPath | None = None,
    prune: bool = False,
    tuning: bool = True,
    max_images: int = BuildOptions.max_images,
    timeout: float = BuildOptions.timeout,
) -> Path:
    """Build a spec's bundle and return its path. A failed build leaves the previous bundle as it was.

    The keywords are the flags of `rtcbuild build`, and `tuning=False` ignores the spec's tuning file. Warnings go to
    the `rtcbuild` logger.
    """
    options = BuildOptions(
        output=output,
        jobs=jobs,
        arch=arch,
        kernel=kernel,
        compiler=compiler,
        cache_dir=cache_dir,
        cluster=cluster,
        remote_cache=remote_cache,
        remote_cache_read_only=remote_cache_read_only,
        shard=shard,
        debug=debug,
        lineinfo=lineinfo,
        keep=keep,
        prune=prune,
        tuning=tuning,
        max_images=max_images,
        timeout=timeout,
    )
    return run_build(spec, options).bundle


def run_build(
    source: StrPath | Spec,
    options: BuildOptions,
    *,
    listener: Listener | None = None,
    executor: Executor | None = None,
    shared: SharedCache | None = None,
) -> BuildResult:
    """Build a bundle. `executor` and `shared` take the place of those that the options choose."""
    listener = listener or Listener()
    cache = open_cache(options.cache_dir)
    whole = options.read(source)
    spec = options.narrow(whole)
    output = options.output_path(spec)
    variants, rules = _plan(whole, spec, options, listener)
    units = _units(spec, variants, options)
    own, extra = _share_of(units, variants, options.shard)

    with ExitStack() as stack:
        stack.callback(cache.keep_to_limit)
        if shared is None:
            shared = stack.enter_context(_shared_cache(options, listener))
        with ExitStack() as workers:
            workshop = Workshop(
                executor=executor or workers.enter_context(_executor(options, listener)),
                cache=cache,
                spool=Spool(),
                listener=listener,
                shared=shared,
                keeper=None if options.keep is None else Keeper(Path(options.keep)),
            )
            finished = compile_units([*own, *extra], workshop)
        reasons = explain.explain(cache, spec.path, finished) if options.explain else {}
        explain.remember(cache, spec.path, finished)
        records, built = _assemble(spec, variants, finished, rules)
        if extra:
            stored = {member for unit in own for member in unit.members}
            built = {name: [one for one in some if one.piece.member in stored] for name, some in built.items()}
        _warn(spec, finished, built, listener)
        if options.for_shipping and (warning := checks.future_gpus(spec, chain.from_iterable(variants.values()))):
            listener.warning(warning)
        if not options.debug:
            for note in checks.check_budgets((kernel, built.get(kernel.name, ())) for kernel in spec.kernels):
                listener.note(note)
        elif spec.budget or any(kernel.budget for kernel in spec.kernels):
            listener.note("budgets are unchecked, because --debug does not optimise")

        compilers = tuple(sorted({unit.compiler.description for unit in units}))
        size = writer.write_bundle(
            output,
            spec.name,
            [(record, [one.image for one in built.get(record.name, ())]) for record in records],
            compilers=compilers,
            shard=_shard_record(spec, units, options.shard),
            jobs=options.jobs,
            check_size=None if options.debug else partial(checks.check_bundle_size, spec),
            compress=partial(_compress, cache),
        )
    if cache.write_error:
        listener.note(
            f"cannot write to the cache in {cache.folder}: {cache.write_error.strerror}. That costs only time"
        )
    every = [one.piece.compiled for some in built.values() for one in some]
    compiled = sum(not one.cached for one in every)
    return BuildResult(
        bundle=output, size_bytes=size, images=len(every), compiled=compiled, compilers=compilers, reasons=reasons
    )


def _executor(options: BuildOptions, listener: Listener) -> AbstractContextManager[Executor]:
    if options.cluster is None:
        return Pool(options.jobs, options.timeout)
    from rtcbuild.remote import Cluster

    return Cluster(options.cluster, listener, jobs=options.jobs, timeout=options.timeout)


def _shared_cache(options: BuildOptions, listener: Listener) -> AbstractContextManager[SharedCache | None]:
    if not (url := options.remote_cache_url):
        return nullcontext()
    from rtcbuild.remote import RemoteCache

    return RemoteCache(url, listener, read_only=options.remote_cache_read_only)


def _plan(
    whole: Spec, spec: Spec, options: BuildOptions, listener: Listener
) -> tuple[dict[str, list[Variant]], _Rules]:
    """Return each kernel's variants and tuning rules."""
    planned: Sequence[Variant] = plan(spec, max_images=options.max_images)
    rules: _Rules = {}
    if options.tuning:
        tuned = apply_tuning(whole, planned, prune=options.prune)
        planned, rules = tuned.variants, tuned.rules
        for warning in tuned.warnings:
            listener.warning(warning)
    variants: dict[str, list[Variant]] = {kernel.name: [] for kernel in spec.kernels}
    for variant in planned:
        variants[variant.kernel.name].append(variant)
    return variants, rules


def _units(spec: Spec, variants: Mapping[str, Sequence[Variant]], options: BuildOptions) -> list[Unit]:
    grouper = Grouper(spec, debug=options.debug, lineinfo=options.lineinfo)
    units = []
    for kernel in spec.kernels:
        if targets := list(dict.fromkeys(target for variant in variants[kernel.name] for target in variant.targets)):
            checks.refuse_nvidia_features(kernel, targets)
            try:
                compilers = assign(kernel.compiler, targets, spec.cuda)
            except CompileError as error:
                raise CompileError(f"{kernel.at}: cannot build {kernel.name!r}: {error}") from None
            units += grouper.units(variants[kernel.name], compilers)
    return units


def _share_of(
    units: list[Unit], variants: Mapping[str, Sequence[Variant]], shard: tuple[int, int] | None
) -> tuple[list[Unit], list[Unit]]:
    """Return the units that a shard stores, and those that it compiles only to learn a call that has no `args`."""
    if shard is None:
        return units, []
    index, count = shard
    telling = {
        id(variant)
        for listed in variants.values()
        if listed and listed[0].kernel.args is None
        for variant in lower.signature_variants(listed)
    }
    own, extra = [], []
    for position, unit in enumerate(units):
        if position % count == index - 1:
            own.append(unit)
        elif not telling.isdisjoint(id(member.variant) for member in unit.members):
            extra.append(unit)
    return own, extra


def _shard_record(spec: Spec, units: Sequence[Unit], shard: tuple[int, int] | None) -> writer.Shard | None:
    if shard is None:
        return None
    work = [[unit.key, *(member.name for member in unit.members)] for unit in units]
    return writer.Shard(*shard, digest(json.dumps([spec.name, work])), tuple(kernel.name for kernel in spec.kernels))


def _assemble(
    spec: Spec, variants: Mapping[str, Sequence[Variant]], finished: Sequence[Compiled], rules: _Rules
) -> tuple[list[KernelRecord], dict[str, list[images.Built]]]:
    parts: dict[str, list[images.Piece]] = {kernel.name: [] for kernel in spec.kernels}
    for piece in images.pieces(finished):
        parts[piece.member.variant.kernel.name].append(piece)
    order = {id(variant): position for listed in variants.values() for position, variant in enumerate(listed)}
    kernels = {kernel.name: kernel for kernel in spec.kernels}
    records: dict[str, KernelRecord] = {}
    built = {}

    def listed_order(piece: images.Piece) -> tuple[int, int]:
        variant = piece.member.variant
        return order[id(variant)], variant.targets.index(piece.member.job.target)

    def record(kernel: Kernel) -> KernelRecord:
        if kernel.name in records:
            pass
        elif kernel.one_of:
            records[kernel.name] = images.one_of_record(kernel, [record(kernels[name]) for name in kernel.one_of])
        else:
            ordered = sorted(parts[kernel.name], key=listed_order)
            records[kernel.name], built[kernel.name] = images.assemble(kernel, ordered, rules.get(kernel.name, ()))
        return records[kernel.name]

    return [record(kernel) for kernel in spec.kernels], built


def _warn(
    spec: Spec,
    finished: Sequence[Compiled],
    built: Mapping[str, Sequence[images.Built]],
    listener: Listener,
) -> None:
    """This works from the modules, so it is the same for cached ones."""
    for warning in (
        *messages.warnings((compiled.unit, compiled.module.warnings) for compiled in finished),
        *(text for kernel in spec.kernels for text in checks.misfits(kernel, built.get(kernel.name, ()))),
    ):
        listener.warning(warning)


def _compress(cache: Cache, raw: bytes) -> bytes:
    """Compress through the cache: with nothing to compile, compressing is most of a build."""
    key = hashlib.sha256(repr(writer.XZ).encode() + raw).hexdigest()
    stored = cache.get(key)
    if stored is None:
        stored = writer.compress(raw)
        cache.put(key, stored)
    return stored

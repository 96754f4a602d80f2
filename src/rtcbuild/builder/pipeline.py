"""Start a build: read and plan its spec, and open the caches and workers that its stages use."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from rtcbuild.builder.cache import history_key, open_cache
from rtcbuild.builder.options import BuildOptions, StrPath
from rtcbuild.builder.seams import Executor, Listener, SharedCache
from rtcbuild.compilers import Pool, choose
from rtcbuild.plan import Variant, plan
from rtcbuild.runtime.errors import CompileError
from rtcbuild.spec.model import Spec

if TYPE_CHECKING:
    from rtcbuild.builder.stages import BuildResult

_IMAGES_PER_WORKER = 8  # Up to this many may share a compile.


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
    variants = plan(spec, max_images=options.max_images)
    with ExitStack() as stack:
        stack.callback(cache.keep_to_limit)
        if shared is None:
            shared = stack.enter_context(_shared_cache(options, listener))
        own_pool = None
        if executor is None and options.cluster is not None:
            from rtcbuild.remote import Cluster

            cluster = Cluster(options.cluster, listener, jobs=options.jobs, timeout=options.timeout)
            executor = stack.enter_context(cluster)
        elif executor is None:
            executor = own_pool = stack.enter_context(Pool(options.jobs, options.timeout))
            if not cache.has(history_key(spec.path)):
                _start_workers(own_pool, spec, variants)
        # Importing the later stages takes about as long as starting a worker, so the two go on side by side.
        from rtcbuild.builder.compiling import Workshop
        from rtcbuild.builder.keep import Keeper
        from rtcbuild.builder.stages import Stages

        keeper = None if options.keep is None else Keeper(Path(options.keep))
        workshop = Workshop(executor=executor, cache=cache, listener=listener, shared=shared, keeper=keeper)
        stages = Stages(whole, spec, variants, options, workshop)
        stages.compile()
        if own_pool:
            own_pool.dismiss()
        result = stages.write(output)
    if cache.write_error:
        listener.note(
            f"cannot write to the cache in {cache.folder}: {cache.write_error.strerror}. That costs only time"
        )
    return result


def _start_workers(pool: Pool, spec: Spec, variants: Sequence[Variant]) -> None:
    """Start the workers that a spec's first build will most likely need."""
    images = sum(len(variant.targets) for variant in variants)
    with suppress(CompileError):  # If it matters it comes again, when the kernel can be named.
        for first in variants[:1]:
            pool.prepare(choose(first.kernel.compiler, first.targets, spec.cuda), -(-images // _IMAGES_PER_WORKER))


def _shared_cache(options: BuildOptions, listener: Listener) -> AbstractContextManager[SharedCache | None]:
    if not (url := options.remote_cache_url):
        return nullcontext()
    from rtcbuild.remote import RemoteCache

    return RemoteCache(url, listener, read_only=options.remote_cache_read_only)

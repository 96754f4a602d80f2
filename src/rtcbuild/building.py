"""`rtcbuild.build`: connect to the cluster and the shared cache that the options name, and run the builder."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from rtcbuild.builder.options import BuildOptions, StrPath
from rtcbuild.builder.pipeline import run_build
from rtcbuild.builder.seams import Listener
from rtcbuild.spec.model import Spec

if TYPE_CHECKING:
    from rtcbuild.builder.stages import BuildResult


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
    return build_with(spec, options).bundle


def build_with(source: StrPath | Spec, options: BuildOptions, listener: Listener | None = None) -> BuildResult:
    listener = listener or Listener()
    spec = options.read(source)  # First, so that a mistake in it does not wait for a connection.
    shared = cluster = None
    with ExitStack() as stack:
        if url := options.remote_cache_url:
            from rtcbuild.remote import RemoteCache  # Slow to import.

            shared = stack.enter_context(RemoteCache(url, listener, read_only=options.remote_cache_read_only))
        if options.cluster is not None:
            from rtcbuild.remote import Cluster

            cluster = stack.enter_context(
                Cluster(options.cluster, listener, jobs=options.jobs, timeout=options.timeout)
            )
        return run_build(spec, options, listener=listener, executor=cluster, shared=shared)

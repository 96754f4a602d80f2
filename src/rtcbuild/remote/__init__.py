"""Build with other machines: compile on a Dask cluster, and share a cache through fsspec."""

from rtcbuild.remote.cluster import Cluster
from rtcbuild.remote.store import RemoteCache

__all__ = ["Cluster", "RemoteCache"]

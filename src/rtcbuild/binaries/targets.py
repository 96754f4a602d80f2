"""Which GPUs run the code of a target, for the build side. core/targets.c has the same rules, for a launch."""

from __future__ import annotations

from rtcbuild.runtime.targets import Capability, Target, describe_capability

# Jetson parts and their like: they take no other part's cubin, and no other part takes theirs.
_EXACT_ONLY = frozenset({53, 62, 72, 87, 88, 101, 110})
# CUDA 13 calls 11.0 what CUDA 12 called 10.1.
_RENAMED = {101: 110}


def refusal(target: Target, capability: Capability) -> str | None:
    """Say why a GPU cannot run code built for `target`, or return None if it can."""
    if isinstance(capability, str) or target.kind == "hsaco":
        if target.name == capability:
            return None
        return f"runs only on {target.name}" if target.kind == "hsaco" else "runs only on NVIDIA GPUs"
    device = capability[0] * 10 + capability[1]
    device, cc = _RENAMED.get(device, device), _RENAMED.get(target.cc, target.cc)
    built = describe_capability(divmod(target.cc, 10))
    if cc == device:
        return None
    if target.kind == "ptx" and not target.suffix:
        return None if cc < device else f"needs capability {built} or higher"
    if target.suffix == "a" or cc in _EXACT_ONLY:
        return f"runs only on capability {built}"
    if cc // 10 != device // 10 or cc > device:
        return f"runs only on capability {built} and higher {cc // 10}.x"
    if device in _EXACT_ONLY:
        return f"capability {describe_capability(capability)} takes only its own cubin, or PTX"
    return None

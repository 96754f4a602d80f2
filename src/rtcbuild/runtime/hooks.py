"""Functions that are told of every launch. While there is none, a launch pays nothing for them."""

from __future__ import annotations

from rtcbuild.runtime.errors import ArgumentError
from rtcbuild.runtime.extension import launcher

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import TypeVar

    from rtcbuild.runtime.plans import Plan

    Hook = TypeVar("Hook", bound=Callable[[Plan], object])

_hooks: list[Callable[[Plan], object]] = []


def add_launch_hook(hook: Hook) -> Hook:
    """Call `hook(plan)` before every launch. If it returns a function, that is called once the launch is queued."""
    if not callable(hook):
        raise ArgumentError(f"add_launch_hook(): {hook!r} cannot be called; pass a function that takes a Plan")
    launcher.set_hooks(True)
    _hooks.append(hook)
    return hook


def remove_launch_hook(hook: Callable[[Plan], object]) -> None:
    if hook not in _hooks:
        raise ArgumentError(f"remove_launch_hook(): {hook!r} is not a hook; add it with add_launch_hook()")
    _hooks.remove(hook)
    launcher.set_hooks(bool(_hooks))


def before(plan: Plan) -> list[Callable[[], object]]:
    """Run the hooks, and return what they want called afterwards."""
    return [after for hook in tuple(_hooks) if callable(after := hook(plan))]

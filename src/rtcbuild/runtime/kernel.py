"""A kernel that can be called, and what it says about a call."""

from __future__ import annotations

from rtcbuild.runtime import hooks
from rtcbuild.runtime.errors import ArgumentError, Error
from rtcbuild.runtime.extension import IS_BUILT, launcher
from rtcbuild.runtime.loading import Chooser, Modules
from rtcbuild.runtime.programs import Call
from rtcbuild.runtime.targets import parse_targets
from rtcbuild.runtime.variants import labels_of, listing, members_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from inspect import Signature
    from typing import Any

    from rtcbuild.runtime._launcher import Launcher, Member
    from rtcbuild.runtime.plans import Plan, Report
    from rtcbuild.runtime.records import KernelRecord, Store
elif IS_BUILT:
    Launcher = launcher.Launcher
else:

    class Launcher:
        """Lets a kernel be looked at. Calling it says that the extension is missing."""

        def __new__(cls, *_):
            return super().__new__(cls)

        def __call__(self, /, *args, **kwargs):
            return launcher.Launcher

        _explain = __call__


class Shelf:
    """What a bundle and its kernels share. It holds none of them, so dropping them frees it at once."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.modules = Modules(store)
        self._members: dict[tuple[str, str | None], tuple[Chooser, Member | None]] = {}

    def member(self, record: KernelRecord, arch: str | None) -> tuple[Chooser, Member | None]:
        if (record.name, arch) not in self._members:
            chooser = Chooser(self.modules, record, arch)
            self._members.setdefault((record.name, arch), (chooser, chooser.member() if IS_BUILT else None))
        return self._members[record.name, arch]

    def close(self) -> None:
        had_code = self.modules.close()
        for _, member in list(self._members.values()):
            if member:
                member.close()
        self.store.close()
        if had_code:
            launcher.unload_orphans()


class Kernel(Launcher):
    """A kernel of a bundle. Call it with arrays and scalars, as its own `__doc__` shows."""

    name: str
    _shelf: Shelf
    _pins: Mapping[str, object]
    _arch: str | None
    _call: Call
    _choosers: list[Chooser]

    def select(self, /, *, arch: str | None = None, **axes: object) -> Kernel:
        """Return this kernel with some axes pinned, or with only the images of the target `arch`."""
        try:
            targets = [target.name for target in parse_targets(str(arch))] if arch is not None else [self._arch]
            if len(targets) != 1:
                raise ValueError(f"arch={arch!r} must name one target")
        except ValueError as error:
            raise ArgumentError(f"{self.name}.select(): {error}") from None
        return make_kernel(self._shelf, self.name, {**self._pins, **axes}, targets[0])

    def explain(self, /, *args: Any, **kwargs: Any) -> Plan:
        """Return what this call would launch, and launch nothing. It raises what the call would."""
        plan: Plan = self._explain(*args, **kwargs)
        return plan

    @property
    def __signature__(self) -> Signature:
        from rtcbuild.runtime.plans import signature_of

        return signature_of(self._call)

    def __repr__(self) -> str:
        pins = {**self._pins, **({"arch": self._arch} if self._arch else {})}
        chosen = ", ".join(f"{name}={value!r}" for name, value in pins.items())
        return f"<Kernel {self._call.signature}{f' with {chosen}' * bool(chosen)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self._shelf.store, self.name, self._pins, self._arch)

    # The launcher calls these.

    def _planned(self, facts: tuple[Any, ...]) -> Plan:
        from rtcbuild.runtime.plans import Plan

        return Plan(self._choosers, *facts)

    def _before(self, facts: tuple[Any, ...]) -> list[Callable[[], object]]:
        plan = self._planned(facts)
        return hooks.before(plan) if all(plan.grid) else []

    def _after(self, pending: list[Callable[[], object]]) -> None:
        hooks.after(pending)

    def _refusal(self, reports: list[Report], gave_none: bool) -> Error:
        from rtcbuild.runtime.plans import refusal

        error = refusal(self.name, self._choosers, reports)
        if " is missing" in str(error) and not gave_none:  # So an argument was left out.
            error.args = (f"{error}\nThe call is {self._call.signature}",)
        return error

    def _check_structs(self, compiled: str, given: Mapping[str, object]) -> None:
        from rtcbuild.runtime.structs import check_structs

        check_structs(self.name, compiled, given)

    def _indirectly(self, values: tuple[object, ...], keywords: tuple[str, ...] | None, dry: bool) -> Any:
        from rtcbuild.runtime.foreign import call_with_foreign_arrays

        return call_with_foreign_arrays(self._explain if dry else self, self._call, values, keywords or (), dry=dry)


def make_kernel(shelf: Shelf, name: str, pins: Mapping[str, object], arch: str | None) -> Kernel:
    shelf.modules.check_open()
    store, choosers, entries, mistakes = shelf.store, [], [], []
    for record in members_of(store, name):
        chooser, member = shelf.member(record, arch)
        try:
            labels = labels_of(store, record, pins, f"{name}.select()")
            keys = {axis: chooser.key(axis, label) for axis, label in labels.items()}
        except ArgumentError as error:  # Of a `one_of`, the members that have these axes are left.
            mistakes.append(error)
        else:
            choosers.append(chooser)
            entries.append((member, tuple(map(keys.get, chooser.call.names))) if keys else (member,))
    if mistakes and not entries:
        raise mistakes[0]
    record = store.kernel(name)
    kernel = Kernel(name, tuple(entries))
    kernel.name, kernel._shelf, kernel._pins, kernel._arch, kernel._choosers = name, shelf, pins, arch, choosers
    kernel._call = Call(record) if record.one_of else choosers[0].call
    axes = "\n".join(f"{axis.name}: {listing(axis.labels)}" for axis in record.axes)
    kernel.__doc__ = "\n\n".join(filter(None, [kernel._call.signature, record.doc, axes]))
    kernel.__name__ = kernel.__qualname__ = name  # type: ignore[attr-defined]
    return kernel


def _reopen(store: Store, name: str, pins: Mapping[str, object], arch: str | None) -> Kernel:
    return make_kernel(Shelf(store), name, pins, arch)

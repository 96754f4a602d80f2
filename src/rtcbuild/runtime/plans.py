"""Puts into words what the launcher chose, and why it passed the rest over."""

from __future__ import annotations

from rtcbuild.runtime.errors import ArgumentError, Error, LaunchError, NoImageError
from rtcbuild.runtime.extension import launcher
from rtcbuild.runtime.targets import describe_capability
from rtcbuild.runtime.variants import no_image_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from inspect import Signature

    from rtcbuild.runtime.loading import Choices, Chooser
    from rtcbuild.runtime.programs import Call

    # The member's position, its group if it came so far, the variant or -1, the core's status, and its message.
    Report = tuple[int, Choices | None, int, int, object]
    Sizes = tuple[int, int, int]

_NO_IMAGE, _UNFIT = 5, 8  # From native/rtcb.h.
_MOST_REASONS = 10
_THREADS_PER_SM = {"cuda": 39, "hip": 57}  # The drivers' codes for that attribute.


class Plan:
    """What a call launches. With nothing to launch, the grid has a zero and the occupancy is None.

    `kernel` is the member that runs, for a `one_of`. `active_blocks` is how many of these blocks the device holds at
    once. `passed_over` has the name of each variant that was tried first, and why it was not taken.
    """

    def __init__(
        self,
        choosers: Sequence[Chooser],
        choices: Choices,
        variant: int,
        grid: Sizes,
        block: Sizes,
        cluster: Sizes,
        shared: int,
        active_blocks: int,
        stream: int,
        reports: Sequence[Report],
    ) -> None:
        self.image = choices.images[variant]
        self.kernel, self.axes = self.image.kernel, self.image.axes
        self.grid, self.block, self.cluster, self.shared = grid, block, cluster, shared
        self.active_blocks = active_blocks
        self.device, self.stream = choices.device["index"], stream
        self._facts, self._choosers, self._reports = choices.device, choosers, reports

    @property
    def occupancy(self) -> float | None:
        """The resident threads, as a fraction of what the device can hold."""
        if not self.active_blocks:
            return None
        facts = self._facts
        code = _THREADS_PER_SM["hip" if isinstance(facts["capability"], str) else "cuda"]
        (most,) = launcher.drive(self.device, "device_attribute", "asking about the GPU", (None, code, facts["handle"]))
        threads = -(-self.block[0] * self.block[1] * self.block[2] // facts["warp"]) * facts["warp"]
        return self.active_blocks * threads / (most * facts["sm_count"])

    @property
    def passed_over(self) -> list[tuple[str, str]]:
        return [_reason(self._choosers, report) for report in self._reports]

    def __repr__(self) -> str:
        occupancy = self.occupancy
        lines = [
            f"{str(self.image)[7:-1]} on device {self.device}",
            f"grid {self.grid}, block {self.block}, cluster {self.cluster}, {self.shared} dynamic shared bytes",
            "nothing to launch"
            if occupancy is None
            else f"occupancy {occupancy:.0%}, {self.active_blocks} blocks resident",
            *(f"not {name}: {why}" for name, why in self.passed_over),
        ]
        return "\n".join(lines).replace("\n", "\n  ")


def _reason(choosers: Sequence[Chooser], report: Report) -> tuple[str, str]:
    position, choices, variant, status, message = report
    if choices is None:
        return choosers[position].record.name, str(message)
    if status == _NO_IMAGE:
        return choices.name_of(variant), choices.unlisted() or choices.why_no_image([variant])
    return choices.name_of(variant), str(message)


def refusal(kernel: str, choosers: Sequence[Chooser], reports: Sequence[Report]) -> Error:
    """Return the error for a call that nothing took. Its class is that of what came closest to launching."""
    lacking: dict[Choices, list[int]] = {}
    for _, choices, variant, status, _ in reports:
        if choices and status == _NO_IMAGE and not choices.unlisted():
            lacking.setdefault(choices, []).append(variant)
    tried = [report for report in reports if report[1] not in lacking or report[3] != _NO_IMAGE]
    missing = [f"{choices.name_of(-1)}: {choices.why_no_image(variants)}" for choices, variants in lacking.items()]
    if lacking and all(report[1] is None or report[3] == _NO_IMAGE for report in tried):
        facts = next(iter(lacking)).device
        gpu = f"device {facts['index']} ({facts['name']}, capability {describe_capability(facts['capability'])})"
        return NoImageError(no_image_text(kernel, gpu, missing))
    if not tried:
        return NoImageError(f"{kernel}(): this shard has none of its members; merge the shards first")

    by_reason: dict[str, list[str]] = {}
    for name, why in (_reason(choosers, report) for report in tried):
        by_reason.setdefault(why, []).append(name)
    kind = LaunchError if any(report[3] == _UNFIT for report in tried) else ArgumentError
    if len(by_reason) == 1 and not missing:
        error = kind(f"{kernel}(): {next(iter(by_reason))}")
        error.__cause__ = getattr(tried[0][4], "__cause__", None)
        return error
    lines = [f"{names[0]}{f' and {len(names) - 1} more' * (len(names) > 1)}: {why}" for why, names in by_reason.items()]
    if len(lines) > _MOST_REASONS:  # The last variants are usually the most general, so they are kept too.
        lines[_MOST_REASONS // 2 : -_MOST_REASONS // 2] = ["..."]
    return kind("\n".join([f"{kernel}(): no variant takes this call", *lines, *missing]).replace("\n", "\n  "))


def signature_of(call: Call) -> Signature:
    try:
        return _signature(call)
    except ValueError as error:
        raise call.malformed("call", error) from None


def _signature(call: Call) -> Signature:
    from inspect import Parameter, Signature

    parameters, may_be_required = [], True
    for position, slot in enumerate(call.slots):
        positional = position < call.positional
        required = bool(slot.get("required")) and (may_be_required or not positional)
        may_be_required &= required
        if slot["kind"] != "scratch":
            kind = Parameter.POSITIONAL_OR_KEYWORD if positional else Parameter.KEYWORD_ONLY
            parameters.append(Parameter(slot["name"], kind, default=Parameter.empty if required else default_of(slot)))
    options = [Parameter(name, Parameter.KEYWORD_ONLY, default=None) for name in ("stream", "grid", "block", "shared")]
    return Signature([*parameters, *options])


def default_of(slot: dict[str, object]) -> bool | int | float | complex | None:
    """Return a slot's default, which is stored as its `repr`."""
    text = str(slot.get("default"))
    for kind in (int, float, complex):
        try:
            return kind(text)
        except ValueError:
            pass
    return {"True": True, "False": False}.get(text)

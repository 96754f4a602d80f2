"""What the core chose for a call."""

from __future__ import annotations

from rtcbuild.runtime.records import image_of, variant_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from rtcbuild.runtime.records import Image, ImageFacts, OpenBundle

    Sizes = tuple[int, int, int]


class Plan:
    """What a call launches. With nothing to launch, the grid has a zero and the occupancy is None.

    `kernel` is the alternative that runs, for a `one_of`. `active_blocks` is how many of these blocks the device holds
    at once. A kernel with `steps` launches nothing itself: it has no `image`, and a plan in `steps` for each step that
    runs. A step's `operation` names the kernel that was called, whose `scratch_bytes` count the steps' too.
    """

    def __init__(
        self,
        opened: OpenBundle,
        image: ImageFacts,
        grid: Sizes,
        block: Sizes,
        cluster: Sizes,
        shared: int,
        active_blocks: int,
        occupancy: float,
        device: int,
        stream: int,
        passed_over: list[tuple[str, str]],
        steps: list[tuple[Any, ...]],
        operation: str | None,
        scratch_bytes: int,
        scratch_arrays: list[tuple[str, int, int, int]],
    ) -> None:
        # Typed as it is for a kernel with code, so that programs which have no steps need not test it.
        self.image: Image = image[3] and image_of(image, opened.code)  # type: ignore[assignment]
        self.kernel, self.axes = image[:2]
        self.steps = tuple(Plan(opened, *facts) for facts in steps)
        self.operation, self.scratch_bytes = operation, scratch_bytes
        self._scratch_arrays = scratch_arrays  # The name, dtype code, offset and bytes of each of its own.
        self.grid, self.block, self.cluster, self.shared = grid, block, cluster, shared
        self.active_blocks, self.device, self.stream = active_blocks, device, stream
        self._occupancy, self._passed_over = occupancy, passed_over

    @property
    def occupancy(self) -> float | None:
        """The resident threads, as a fraction of what the device can hold."""
        return self._occupancy or None

    @property
    def passed_over(self) -> list[tuple[str, str]]:
        """The name of each variant that was tried first, and why it was not taken."""
        return list(self._passed_over)

    def __repr__(self) -> str:
        occupancy = self.occupancy
        passed_over = [f"not {name}: {why}" for name, why in self.passed_over]
        if not self.image:
            head = f"{variant_name(self.kernel, self.axes)} on device {self.device}"
            scratch = [f"{self.scratch_bytes} bytes of scratch"] * bool(self.scratch_bytes)
            steps = list(map(repr, self.steps)) or ["nothing to launch"]
            return "\n".join([head, *scratch, *steps, *passed_over]).replace("\n", "\n  ")
        lines = [
            f"{str(self.image)[7:-1]} on device {self.device}",
            f"grid {self.grid}, block {self.block}, cluster {self.cluster}, {self.shared} dynamic shared bytes",
            "nothing to launch"
            if occupancy is None
            else f"occupancy {occupancy:.0%}, {self.active_blocks} blocks resident",
            *passed_over,
        ]
        return "\n".join(lines).replace("\n", "\n  ")

"""What the core chose for a call."""

from __future__ import annotations

from rtcbuild.runtime.records import image_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from rtcbuild.runtime.records import ImageFacts, OpenBundle

    Sizes = tuple[int, int, int]


class Plan:
    """What a call launches. With nothing to launch, the grid has a zero and the occupancy is None.

    `kernel` is the alternative that runs, for a `one_of`. `active_blocks` is how many of these blocks the device holds
    at once.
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
    ) -> None:
        self.image = image_of(image, opened.code)
        self.kernel, self.axes = self.image.kernel, self.image.axes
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
        lines = [
            f"{str(self.image)[7:-1]} on device {self.device}",
            f"grid {self.grid}, block {self.block}, cluster {self.cluster}, {self.shared} dynamic shared bytes",
            "nothing to launch"
            if occupancy is None
            else f"occupancy {occupancy:.0%}, {self.active_blocks} blocks resident",
            *(f"not {name}: {why}" for name, why in self.passed_over),
        ]
        return "\n".join(lines).replace("\n", "\n  ")

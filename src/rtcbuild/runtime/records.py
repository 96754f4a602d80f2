"""What a bundle says about its kernels and images.

These are plain classes because creating a dataclass costs a millisecond of start-up.
"""

from __future__ import annotations

from rtcbuild.runtime.targets import Target

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence
    from typing import Any, Protocol

    from rtcbuild.runtime.targets import Capability

    # From the core: the kernel, the labels, the names and values of an image's row, its program and its code's place.
    ImageFacts = tuple[str, dict[str, "Label"], list[str], list[Any], str, tuple[Any, ...]]

    class OpenBundle(Protocol):
        """What a `Bundle` and its kernels share: a file or a compiler, as the core or else the build side reads it."""

        name: str
        checksum: int
        compiles: bool  # A params axis may then take a value that it does not list.
        origin: object  # The same each time that one bundle is opened: its path, its bytes, or the spec of `jit`.

        def kernel_names(self) -> Sequence[str]: ...
        def internal_names(self) -> Sequence[str]:
            """Return those that `kernel_names` leaves out. They are found by name like any other."""

        def why_lacking(self, kernel: str, /) -> str | None: ...
        def records(self, kernel: str, /) -> list[KernelRecord]:
            """Return a kernel's record, and then that of each alternative, or its own again."""

        def images(self, kernel: str, /) -> Sequence[Image]: ...
        def lookup(
            self, kernel: str, capability: Capability, driver: tuple[int, int] | None, axes: Mapping[str, object], /
        ) -> Image: ...
        def code(self, place: tuple[Any, ...], /) -> bytes: ...
        def preload(self, kernel: str, device: int, /) -> None: ...
        def is_closed(self) -> bool: ...
        def close(self) -> None: ...


Label = bool | int | float | str


class AxisRecord:
    """An axis: `kind` is "dtype", "param" or "tune"; `dtypes` has a type axis's NumPy name for each label."""

    __slots__ = ("dtypes", "kind", "labels", "name")

    def __init__(self, name: str, kind: str, labels: Sequence[Label], dtypes: Sequence[str] = ()) -> None:
        self.name = name
        self.kind = kind
        self.labels = tuple(labels)
        self.dtypes = tuple(dtypes)


class KernelRecord:
    """A kernel. `call` is the JSON description of its arguments that `rtcbuild.lower` made.

    Each rule of `tuning` has `gpu` (a name), `capability` ("9.0"), `axes` (the labels of the type and params axes),
    `up_to` (the largest size of each dimension that it bounds) and `choice` (the labels of the tune axes). A call takes
    the first rule that fits it, among those for its GPU's name or, if there are none, for its capability.
    """

    __slots__ = ("axes", "call", "doc", "name", "one_of", "tuning")

    def __init__(
        self,
        name: str,
        doc: str,
        axes: Sequence[AxisRecord],
        call: Mapping[str, Any],
        one_of: Sequence[str] = (),
        tuning: Sequence[Mapping[str, Any]] = (),
    ) -> None:
        self.name = name
        self.doc = doc
        self.axes = tuple(axes)
        self.call = call
        self.one_of = tuple(one_of)
        self.tuning = tuple(tuning)

    @property
    def steps(self) -> Mapping[str, Any]:
        """What an operation has in place of images. It is empty for any other kernel."""
        return self.call.get("steps") or {}

    @property
    def runs(self) -> tuple[str, ...]:
        """The kernels that it stands for. One with code of its own has none."""
        return self.one_of or tuple(self.steps.get("runs", ()))


class Image:
    """The compiled code of one variant for one target. A figure that is not known is None."""

    FIELDS = (
        "kernel",
        "axes",
        "target",
        "kind",
        "symbol",
        "registers",
        "shared_bytes",
        "stack_bytes",
        "spill_bytes",
        "max_threads",
        "occupancy",
        "ptx_registers",
        "min_driver",
        "block_threads",
        "scalar_registers",
    )
    __slots__ = (*FIELDS, "_module", "_program", "_read")

    def __init__(
        self,
        *,
        kernel: str,
        axes: Mapping[str, Label],
        target: str,
        kind: str,
        symbol: str,
        min_driver: tuple[int, int],
        program: str,
        module: object,
        read: Callable[[], bytes],
        registers: int | None = None,
        shared_bytes: int | None = None,
        stack_bytes: int | None = None,
        spill_bytes: int | None = None,
        max_threads: int | None = None,
        occupancy: float | None = None,
        ptx_registers: Mapping[str, int] | None = None,
        block_threads: int | None = None,
        scalar_registers: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.axes = axes
        self.target = target
        self.kind = kind
        self.symbol = symbol
        self.registers = registers
        self.shared_bytes = shared_bytes
        self.stack_bytes = stack_bytes
        self.spill_bytes = spill_bytes
        self.max_threads = max_threads
        self.occupancy = occupancy
        self.ptx_registers = ptx_registers
        self.min_driver = min_driver  # The oldest driver that loads it, as a CUDA version.
        self.block_threads = block_threads  # The block size that `occupancy` assumes.
        self.scalar_registers = scalar_registers  # AMD's SGPRs; `registers` then counts VGPRs.
        self._program = program  # The launch program, as `rtcbuild.lower` encoded it.
        self._module = module  # Hashable, and equal for images of one store that share their code.
        self._read = read

    @property
    def code(self) -> bytes:
        """The bytes that the driver loads."""
        return self._read()

    def __repr__(self) -> str:
        return f"<Image {variant_name(self.kernel, self.axes)} for {self.target}>"


# An image's kernel and axes follow from its place in a page, and its kind from its target.
STORED_FIELDS = tuple(field for field in Image.FIELDS if field not in ("kernel", "axes", "kind"))


def record_of(name: str, stored: Mapping[str, Any]) -> KernelRecord:
    """For a record whose shape has been checked."""
    axes = [AxisRecord(axis["name"], axis["kind"], axis["labels"], axis["dtypes"]) for axis in stored["axes"]]
    return KernelRecord(name, stored["doc"], axes, stored["call"], stored["one_of"], stored["tuning"])


def image_of(facts: ImageFacts, read: Callable[[Any], bytes]) -> Image:
    """For a row whose shape has been checked. `read` gives the code at a place."""
    kernel, axes, columns, values, program, place = facts
    row = dict(zip(columns, values, strict=False))
    fields: dict[str, Any] = {field: row.get(field) for field in STORED_FIELDS}
    fields.update(kind=Target(row["target"]).kind, min_driver=tuple(row["min_driver"]))
    return Image(kernel=kernel, axes=axes, program=program, module=place, read=lambda: read(place), **fields)


def variant_name(kernel: str, axes: Mapping[str, object]) -> str:
    """Return a variant's name in messages: `gemm[T=float16, TILE=large]`."""
    return f"{kernel}[{', '.join(f'{axis}={label}' for axis, label in axes.items())}]" if axes else kernel

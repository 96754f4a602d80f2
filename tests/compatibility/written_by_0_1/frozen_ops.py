# Written by `rtcbuild export --python`. Changes are lost when it is written again.
# fmt: off
# ruff: noqa
"""The kernels of the bundle frozen."""

from typing import TYPE_CHECKING

from rtcbuild.runtime import typed as _t

__all__ = ['bundle', 'scale', 'gather', 'tiled', 'plain', 'either', 'fill']

bundle = _t.load_beside(__file__, '../format_1/frozen.rtcb', {
    'scale': 0x32a50d6f,
    'gather': 0xd8fe49b3,
    'tiled': 0x9e7425dc,
    'plain': 0x3e941142,
    'either': 0x8f4da5da,
    'fill': 0x28084ea9,
})

if TYPE_CHECKING:
    class _Kernel_scale(_t.Kernel):
        def __call__(
            self,
            /,
            x: _t.Like,
            alpha: _t.Real = 0.75,
            *,
            y: _t.Array | None = None,
            T: _t.Literal['float16', 'float32'] | _t.DType | None = None,
            op: _t.Literal['mul', 'add'],
            BLOCK: _t.Literal[256, 128] | None = None,
            stream: _t.Stream = None,
            grid: _t.Sizes | None = None,
            block: _t.Sizes | None = None,
            shared: _t.Integer | None = None,
        ) -> _t.Like:
            """y = alpha * x, or alpha + x.

            T: float16, float32
            op: mul, add
            BLOCK: 256, 128

            scale(x: in T[*rows, cols], alpha: T.acc = 0.75, *, y: out T[*rows, cols] = None, op: 'mul' | 'add') -> y
            """

    scale: _Kernel_scale
    """y = alpha * x, or alpha + x.

    T: float16, float32
    op: mul, add
    BLOCK: 256, 128

    scale(x: in T[*rows, cols], alpha: T.acc = 0.75, *, y: out T[*rows, cols] = None, op: 'mul' | 'add') -> y
    """

    class _Kernel_gather(_t.Kernel):
        def __call__(
            self,
            /,
            x: _t.Like,
            bias: _t.Array | None = None,
            gain: _t.Real = 2,
            *,
            y: _t.Array | None = None,
            stream: _t.Stream = None,
            grid: _t.Sizes | None = None,
            block: _t.Sizes | None = None,
            shared: _t.Integer | None = None,
        ) -> _t.Like:
            """gather(x: in strided float32[n], bias: in optional float32[n] = None, gain: float32 = 2, *, y: out float32[n] = None) -> y"""

    gather: _Kernel_gather
    """gather(x: in strided float32[n], bias: in optional float32[n] = None, gain: float32 = 2, *, y: out float32[n] = None) -> y"""

    class _Kernel_tiled(_t.Kernel):
        def __call__(
            self,
            /,
            x: _t.Array,
            *,
            stream: _t.Stream = None,
            grid: _t.Sizes | None = None,
            block: _t.Sizes | None = None,
            shared: _t.Integer | None = None,
        ) -> None:
            """tiled(x: in float32[rows, 32]) -> None"""

    tiled: _Kernel_tiled
    """tiled(x: in float32[rows, 32]) -> None"""

    class _Kernel_plain(_t.Kernel):
        def __call__(
            self,
            /,
            x: _t.Array,
            *,
            stream: _t.Stream = None,
            grid: _t.Sizes | None = None,
            block: _t.Sizes | None = None,
            shared: _t.Integer | None = None,
        ) -> None:
            """plain(x: in float32[rows, cols]) -> None"""

    plain: _Kernel_plain
    """plain(x: in float32[rows, cols]) -> None"""

    class _Kernel_either(_t.Kernel):
        def __call__(
            self,
            /,
            x: _t.Array,
            *,
            stream: _t.Stream = None,
            grid: _t.Sizes | None = None,
            block: _t.Sizes | None = None,
            shared: _t.Integer | None = None,
        ) -> None:
            """either(x: in float32[rows, 32]) -> None"""

    either: _Kernel_either
    """either(x: in float32[rows, 32]) -> None"""

    class _Kernel_fill(_t.Kernel):
        def __call__(
            self,
            /,
            x: _t.Array,
            value: _t.Real,
            *,
            grid: _t.Sizes,
            block: _t.Sizes,
            stream: _t.Stream = None,
            shared: _t.Integer | None = None,
        ) -> None:
            """fill(x: inout float32[...], value: float32, *, grid, block) -> None"""

    fill: _Kernel_fill
    """fill(x: inout float32[...], value: float32, *, grid, block) -> None"""

else:
    globals().update(zip(__all__[1:], map(bundle.__getitem__, __all__[1:])))

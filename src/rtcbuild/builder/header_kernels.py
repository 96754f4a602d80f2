"""Hold `args` against the parameter names of a kernel that a header defines. A source's own are held in lowering."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cache
from typing import TYPE_CHECKING

from rtcbuild.builder.headers import IncludeClosure
from rtcbuild.builder.requests import ImageRequest

if TYPE_CHECKING:
    from rtcbuild.compilers.parameter_names import ParameterNames


def misordered(requests: Iterable[ImageRequest]) -> Iterator[str]:
    """Yield a warning for each kernel whose `args` has a header's names in another order.

    It is no error, since the header's function may be another of the same name.
    """
    names_in = cache(names_in_headers)
    for kernel_name, request in {one.variant.kernel.name: one for one in requests}.items():
        kernel = request.variant.kernel
        if not kernel.args or kernel.triton or kernel.binary or not (names := names_in(request.includes)):
            continue
        ours = [argument.name for argument in kernel.args]
        theirs = names.of(request.entry.expression, len(ours)) or ()
        if [name for name in ours if name in theirs] != [name for name in theirs if name in ours]:
            yield (
                f"{kernel.at}: 'args' has the order ({', '.join(ours)}), but the header that defines {kernel_name!r} "
                f"has ({', '.join(theirs)}); list the parameters in the header's order"
            )


def names_in_headers(includes: IncludeClosure) -> ParameterNames | None:
    if not (texts := [text for text in includes.texts() if "__global__" in text]):
        return None
    from rtcbuild.compilers.parameter_names import ParameterNames  # Only such builds pay for the import.

    return ParameterNames("\n".join(texts))

"""Find a module's `__device__` and `__constant__` variables, and keep them to the kernels that should share them.

Kernels with the same source text, options and target share variables, and no others do. The driver makes variables
once for each module that is loaded, and a module is stored and loaded once for its bytes. So the rule needs two
things: such kernels are compiled into one module, and that module's bytes are like no other's.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from rtcbuild.bundles.contents import placement
from rtcbuild.compilers.elf import read_elf
from rtcbuild.runtime.records import Image
from rtcbuild.text import cxx

_TAG = b"\n// The variables of "
_ELF = b"\x7fELF"
_PTX_VARIABLE = re.compile(
    r"^(?:\.\w+ +)*\.(?:global|const) (?: *\.\w+(?: \d+|\([^)]*\))?)* +([^\s\[;=]+)", re.MULTILINE
)
_SECTIONS = (".nv.global", ".nv.constant3", ".bss", ".data", ".rodata")  # NVIDIA's, then AMD's.
_NOT_STATE = re.compile(
    r"""
    [$.] | __\w+__\. | __const[_.$] | __unnamed_         # What a compiler makes: literals,
    | _ZT[VIS] | .*\.kd$                                 # virtual tables and descriptors.
    | __cudart_ | __hip_ | __oc[lm] | _Z\d+__cccl_       # The constants of the toolkits,
    | _ZN(?:\d+_INTERNAL_\w+?)?(?:2nv|4cuda|3cub|6thrust|4cute|7cutlass|10rtcb_probe|\d+__HIP_)\w  # and of libraries.
    """,
    re.VERBOSE,
)
_DECLARATION = re.compile(r"([^;{}()=\[]*)([;{}()=\[]|\Z)")


def variables_of(code: bytes) -> list[str]:
    """Return the symbols of a module's variables."""
    if not code.startswith(_ELF):
        names = _PTX_VARIABLE.findall(code.decode(errors="replace"))
    elif any(section.encode() in code for section in _SECTIONS):
        elf = read_elf(code)
        names = [name for name, home in zip(elf.symbols, elf.homes, strict=True) if home.startswith(_SECTIONS)]
    else:
        names = []
    return [name for name in names if not _NOT_STATE.match(name)]


def tagged(code: bytes, source_digest: str) -> bytes:
    """Make a module's bytes its source's own. Nothing reads past an ELF file's last table."""
    tag = b"%s%s\n" % (_TAG, source_digest[:32].encode())
    return code + tag if code.startswith(_ELF) else code.rstrip(b"\0") + tag + b"\0"


def unshared(images: Iterable[Image]) -> Iterator[tuple[Image, Image]]:
    """Yield images of a file that should share variables and do not, as after merging the builds of two specs."""
    first: dict[object, Image] = {}
    modules = {placement(image): image for image in images}
    for image in map(modules.__getitem__, sorted(modules)):
        _, tag, source = image.code[-len(_TAG) - 34 :].partition(_TAG)
        if tag and (other := first.setdefault((source, image.target, image.min_driver), image)) is not image:
            yield other, image


def plainly_declares(source: str, *spaces: str) -> bool:
    """Guess whether a source declares a variable that is not const, in a space such as `__device__`."""
    if not any(space in source for space in spaces):
        return False
    code = re.sub(r"(?m)^[ \t]*#.*", "", cxx.spliced(cxx.skeleton(source)))
    heads = (set(cxx.WORD.findall(head)) for head, end in _DECLARATION.findall(code) if end in (";", "=", "["))
    return any(not words.isdisjoint(spaces) and words.isdisjoint(("const", "constexpr", "operator")) for words in heads)

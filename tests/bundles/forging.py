"""Takes a bundle apart and puts it together again with valid checksums, by docs/bundle-format.md alone."""

import copy
import json
import lzma
import os
import struct
import zlib
from dataclasses import dataclass

HEADER = struct.Struct("<8sIQII")
ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "200"))  # Raise it for a long run of the seeded fuzz tests.


def pack(raw):
    return lzma.compress(raw, filters=[{"id": lzma.FILTER_LZMA2, "preset": 0, "dict_size": 4096}])


@dataclass
class Forgery:
    """A bundle's JSON, free to edit. `body` is the file less its index, so references to its blocks stay true."""

    body: bytearray
    index: dict
    names: dict
    pages: list

    @classmethod
    def of(cls, data):
        offset = HEADER.unpack_from(data)[2]
        index = json.loads(data[offset:])
        names, *pages = (
            json.loads(lzma.decompress(data[start : start + size]))
            for start, size, _, _ in (index["names"], *index["pages"])
        )
        return cls(bytearray(data[:offset]), index, names, pages)

    def add(self, stored, raw_size):
        """Append a member, and return its reference."""
        self.body += stored
        return [len(self.body) - len(stored), len(stored), raw_size, zlib.crc32(stored)]

    def store_pages(self):
        texts = [json.dumps(value).encode() for value in (self.names, *self.pages)]
        self.index["names"], *self.index["pages"] = (self.add(pack(text), len(text)) for text in texts)
        return self

    def sealed(self, version=1):
        index = json.dumps(self.index).encode()
        header = HEADER.pack(b"\x89RTCB\r\n\x1a", version, len(self.body), len(index), zlib.crc32(index))
        return header + self.body[HEADER.size :] + index


ODD_VALUES = [
    *(None, True, False, 0, 1, -1, 2, 255, 1 << 31, 1 << 63, 10**400, 0.5, -0.0, float("nan"), float("inf")),
    *("", "a", "b", "c", "tune", "dtype", "sm_", "sm_999f", "compute_10", "gfx000", "\0", "\ud800", "\x1b[2J", "../x"),
    *([], [[]], [0], [0, 0], [0, 0, 0], ["a"], ["c"], [None], {}, {"a": {}}, {"a": None}),
]


def mutate(forgery, draw):
    """Return the bundle with a few values of its JSON replaced, moved, removed or repeated."""
    late = draw.random() < 0.2  # The index is changed once it has its new references.
    if late:
        forgery.store_pages()
    for _ in range(draw.choice([1, 1, 2, 3])):
        slots = list(_slots(forgery.index) if late else _slots([forgery.names, *forgery.pages], top=False))
        # By field first, or the many figures of the images would take nearly every turn.
        field = draw.choice(sorted({field for field, _, _ in slots}))
        _, holder, key = draw.choice([slot for slot in slots if slot[0] == field])
        _, other, other_key = draw.choice(slots)
        action = draw.random()
        if action < 0.15:
            del holder[key]
        elif action < 0.25 and isinstance(holder, list):
            holder.insert(key, copy.deepcopy(holder[key]))
        elif action < 0.4 and type(holder[key]) is int:
            holder[key] += draw.choice([-1, 1, 1000])
        else:
            holder[key] = copy.deepcopy(other[other_key] if action < 0.5 else draw.choice(ODD_VALUES))
    return (forgery if late else forgery.store_pages()).sealed()


def _slots(holder, field="", top=True):
    for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        inner = f"{field}/{key if isinstance(key, str) or field.endswith('images//') else ''}"
        if top:
            yield inner, holder, key
        if isinstance(value, (dict, list)):
            yield from _slots(value, inner)

"""The wording that errors about a spec share."""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from itertools import islice

from rtcbuild.runtime.errors import SpecError
from rtcbuild.spec.model import Location

_LISTED = 12


def error(at: Location, message: str) -> SpecError:
    return SpecError(f"{at}: {message}")


def quote(value: object) -> str:
    """Show a user's text in a message, on one line and at a readable length."""
    if not isinstance(value, str):
        return str(value)
    return repr(value if len(value) <= 100 else value[:97] + "...")


def listing(values: Iterable[object]) -> str:
    shown = [str(value)[:100] for value in islice(values, _LISTED + 1)]
    return ", ".join(shown[:_LISTED]) + (", ..." if len(shown) > _LISTED else "")


def suggestion(word: object, known: Iterable[object]) -> str:
    """End a message about an unknown word with the nearest known one or, if none is near, with the choices."""
    choices = {str(choice).lower(): str(choice) for choice in islice(known, 1000)}
    if nearest := difflib.get_close_matches(str(word)[:100].lower(), choices, n=1):
        return f"; did you mean {quote(choices[nearest[0]])}?"
    return f"; choose from {listing(choices.values())}" if choices else ""

"""Show an address without the credentials that it may hold."""

from __future__ import annotations

import re


def shown(url: str) -> str:
    """Return `url` less its user, password, query and fragment."""
    scheme = match[0] if (match := re.match(r"(?:[\w+.-]+::)*[\w+.-]+://", url)) else ""
    # A password may hold any character, so it is the last @ that ends it.
    user, _, place = url[len(scheme) :].rpartition("@")
    if re.search(r"[?#]", user):  # That @ may be a query's, and then what follows it is no place.
        return f"{scheme}..."
    return scheme + re.split(r"[?#]", place)[0]

"""Parses templates so that an expression means what it does in the spec, and a number what it does in C++."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import jinja2
from jinja2 import nodes
from jinja2.lexer import TokenStream
from jinja2.parser import Parser

from rtcbuild.spec.values import Unsigned, read_integer

_SIGNS = {"sub": nodes.Neg, "add": nodes.Pos}
_RawToken = tuple[int, str, str]  # Line, kind and text.


class TemplateParser(Parser):
    def __init__(self, environment: jinja2.Environment, text: str, name: str) -> None:
        super().__init__(environment, "", name, name)
        lexer = environment.lexer
        self.stream = TokenStream(lexer.wrap(_keeping_types(lexer.tokeniter(text, name, name)), name, name), name, name)

    def parse_pow(self) -> nodes.Expr:
        """Jinja reads `-2**4` as `(-2)**4`, and `2**3**2` as `(2**3)**2`. The spec and Python do neither."""
        line = self.stream.current.lineno
        signs = []
        while self.stream.current.type in _SIGNS:
            signs.append(_SIGNS[next(self.stream).type])
        node = self._raised(self.parse_unary(with_filter=False), line)
        for sign in reversed(signs):
            node = sign(node, lineno=line)
        return self._raised(self.parse_filter_expr(node), line)

    def _raised(self, base: nodes.Expr, line: int) -> nodes.Expr:
        return nodes.Pow(base, self.parse_pow(), lineno=line) if self.stream.skip_if("pow") else base


def _keeping_types(tokens: Iterable[_RawToken]) -> Iterator[_RawToken]:
    """Put `(0x80000000|_unsigned)` for such a number, whose spelling Jinja is about to forget."""
    for line, kind, text in tokens:
        if kind == "integer" and text.startswith("0") and isinstance(read_integer(text), Unsigned):
            parts = [("operator", "("), (kind, text), ("operator", "|"), ("name", "_unsigned"), ("operator", ")")]
            yield from ((line, *part) for part in parts)
        else:
            yield line, kind, text

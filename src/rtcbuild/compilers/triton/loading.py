"""Gets a name's value from a project's Python file, running only the statements that it needs."""

from __future__ import annotations

import ast
import builtins
import linecache
import os
import re
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

from rtcbuild.text.python_imports import PythonProject, file_of, submodule


class PythonLoader:
    """Serves one compile, and puts nothing of the project in `sys.modules`, so the next one sees an edit."""

    def __init__(self, project: PythonProject, root: Path, *, absolute_names: bool) -> None:
        self._project, self._root, self._absolute_names = project, root, absolute_names
        self._values: dict[tuple[Path, str], object] = {}
        self._open: set[tuple[Path, str]] = set()
        self._modules: list[ModuleType] = []
        self.texts: dict[str, str] = {}  # Of each file that has run, by the name that its code has.

    def value(self, module: Path, name: str) -> object:
        """Raises AttributeError if the module has no such name, and whatever the project's code raises."""
        key = (module, name)
        if key not in self._values:
            namespace = {} if key in self._open else self._run(module, name)  # As when a package imports its own part.
            if name in namespace:
                self._values[key] = namespace[name]
            elif inner := submodule(module, name):
                return self._module(inner)
            else:
                raise AttributeError(f"{self.name_of(file_of(module))} has no {name!r}")
        return self._values[key]

    def name_of(self, path: Path) -> str:
        return str(path) if self._absolute_names else os.path.relpath(path, self._root)

    def _run(self, module: Path, name: str) -> dict[str, Any]:
        """Each name gets a namespace of its own, so that statements run in their order whatever was asked for first."""
        path = file_of(module)
        if not path.is_file() or not ((file := self._project.read(path)).has_star or name in file.names):
            return {}
        statements, reads = file.needed([name])
        shown = self.name_of(path)
        self.texts[shown] = file.text
        # Triton reads a function's text through `inspect`, and must get what was parsed.
        linecache.cache[shown] = (len(file.text), None, [f"{line}\n" for line in file.text.split("\n")], shown)
        own_builtins = {**vars(builtins), "__import__": partial(self._import, path, reads)}
        # Triton makes symbols of this name, and tells functions apart by it. So it is the path, with nothing lost.
        parts = Path(os.path.relpath(path, self._root)).with_suffix("").parts
        dotted = ".".join(re.sub(r"^\d|\W", lambda odd: f"_{ord(odd[0]):x}_", part, flags=re.ASCII) for part in parts)
        namespace = {"__name__": dotted, "__file__": str(path), "__builtins__": own_builtins}
        self._open.add((module, name))
        try:
            exec(compile(ast.Module(statements, []), shown, "exec", dont_inherit=True), namespace)
        finally:
            self._open.remove((module, name))
        self._refuse_changes()
        return namespace

    def _import(
        self,
        importer: Path,
        reads: Iterable[str],
        name: str,
        _globals: object = None,
        _locals: object = None,
        members: Sequence[str] | None = (),
        level: int = 0,
    ) -> object:
        module = self._project.find(name, importer, level)
        if module is None and level:
            raise ModuleNotFoundError(f"No module named {'.' * level + name!r}")
        if module is None:
            return __import__(name, fromlist=members or ())
        if not members:
            return self._module(self._project.find(name.partition(".")[0], importer) or module)
        whole = self._module(module)
        if "*" not in members:
            return whole
        public = getattr(whole, "__all__", None)
        wanted = [one for one in reads if (not one.startswith("_") if public is None else one in public)]
        return SimpleNamespace(**{one: getattr(whole, one) for one in wanted if hasattr(whole, one)})

    def _module(self, module: Path) -> ModuleType:
        """Triton takes no subclass for a module. This one works out each member when it is asked for."""
        made = ModuleType(module.stem)
        vars(made)["__getattr__"] = partial(self.value, module)
        self._modules.append(made)
        return made

    def _refuse_changes(self) -> None:
        """What is set on such a module from outside would not reach its functions."""
        for module in self._modules:
            for name in vars(module).keys() - {*vars(ModuleType("")), "__getattr__"}:
                raise TypeError(f"a build cannot follow a change to {module.__name__}.{name}; set it in that module")

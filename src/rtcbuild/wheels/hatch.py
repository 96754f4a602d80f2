"""The hatchling build hook, which `[tool.hatch.build.hooks.rtcbuild]` turns on."""

from __future__ import annotations

from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.plugin import hookimpl

from rtcbuild.runtime.errors import Error, SpecError

_HATCHS_OWN_KEYS = ("dependencies", "enable-by-default", "require-runtime-dependencies", "require-runtime-features")


class KernelsHook(BuildHookInterface):  # type: ignore[misc]
    PLUGIN_NAME = "rtcbuild"

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        try:
            self._add_files(version, build_data["force_include"])
        except Error as error:
            self.app.abort(f"error: {error}")

    def _add_files(self, version: str, included: dict[str, str]) -> None:
        # Hatchling imports this module for every project that has any plug-in, so the build side waits until now.
        from rtcbuild.wheels.project import read_project

        settings = {key: value for key, value in self.config.items() if key not in _HATCHS_OWN_KEYS}
        project = read_project(self.root, "tool.hatch.build.hooks.rtcbuild", settings)
        if self.target_name == "sdist":
            included.update((str(project.root / path), path.as_posix()) for path in project.inputs())
            return
        shipped = {folder for file in self.build_config.builder.recurse_included_files() for folder in _folders(file)}
        for path in project.outputs:
            if path.parent.as_posix() not in shipped:
                raise SpecError(f"pyproject.toml: {path} is not in a package of the wheel; put it in one")
        project.build()
        if version != "editable":  # There, a copy in site-packages would only grow stale.
            for path in project.outputs:
                included[str(project.root / path)] = self.build_config.get_distribution_path(str(path))


def _folders(file: Any) -> list[str]:
    """Return the folders that an included file is in, from the project's root."""
    parts = file.relative_path.split("/")
    return ["/".join(parts[:count]) for count in range(1, len(parts))]


@hookimpl  # type: ignore[untyped-decorator]
def hatch_register_build_hook() -> type[KernelsHook]:
    return KernelsHook

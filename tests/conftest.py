"""Keeps the tests away from the user's cache and settings."""

import os
from pathlib import Path

import pytest

pytest.register_assert_rewrite("tests.support")

# These choose a compiler or the strictness for a whole run. Any other setting would change what the tests see.
KEPT_SETTINGS = {"RTCBUILD_CUDA", "RTCBUILD_TEST_STRICT"}


@pytest.fixture(scope="session", autouse=True)
def isolated_environment(tmp_path_factory):
    home = tmp_path_factory.mktemp("cache-home")
    repository = Path(__file__).resolve().parents[1]
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("RTCBUILD_") and name not in KEPT_SETTINGS]:
            patch.delenv(name)
        patch.setenv("XDG_CACHE_HOME", str(home))
        patch.setenv("RTCBUILD_CACHE_DIR", str(home / "rtcbuild"))
        # So that a test's subprocesses import this checkout too.
        patch.setenv("PYTHONPATH", f"{repository / 'src'}{os.pathsep}{repository}", prepend=os.pathsep)
        yield

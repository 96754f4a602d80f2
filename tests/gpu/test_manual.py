"""The manual's examples give the values that it says."""

from tests.support.manual import call_the_tutorials_wheel, follow
from tests.support.projects import run_cli, succeeded


def test_tutorial(tmp_path):
    assert follow("docs/tutorial.md", tmp_path, gpu=True).count("0.5") == 24
    assert "WARPS" in (tmp_path / "kernels.tuning.yaml").read_text(encoding="utf-8")
    assert call_the_tutorials_wheel(tmp_path) == "[[0.5, 0.5, 0.5, 0.5]]\n"


def test_python_page(tmp_path):
    succeeded(run_cli("init", tmp_path))
    assert "[   0. 1024. 2048. 3072. 4096.]" in follow("docs/python.md", tmp_path, gpu=True)

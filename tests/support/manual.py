"""Follows a page of the manual as a reader would."""

import re
import shlex
import sys

from tests.support.projects import REPOSITORY, run, run_python, succeeded


def blocks(page):
    """Return each fenced block's language, the rest of its first line, and its text."""
    return re.findall(r"(?ms)^```(\w*) ?(.*?)\n(.*?)^```$", (REPOSITORY / page).read_text(encoding="utf-8"))


def follow(page, folder, *, gpu):
    """Save the blocks marked `file=`, and run the shell's and Python's. Return what the Python ones print."""
    script = ""
    for language, mark, text in blocks(page):
        if mark.startswith("file="):
            path = folder / mark.removeprefix("file=")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
        elif language == "python":
            script += text
        elif language == "sh" and (gpu or mark != "gpu"):
            for program, *words in map(shlex.split, text.splitlines()):
                succeeded(run(sys.executable, *["-m", program] * (program != "python"), *words, cwd=folder))
    return run_python(script, cwd=folder)


def call_the_tutorials_wheel(folder):
    script = "import numpy, rows; print(rows.normalize(numpy.full((1, 4), 5, 'float16')).tolist())"
    wheel = folder / "dist" / "rows-1.0-py3-none-any.whl"
    return run_python(f"import sys; sys.path.insert(0, {str(wheel)!r}); {script}", cwd=folder / "dist")

"""Running only the statements that a name needs gives it the value that importing its file does."""

import pytest

from rtcbuild.compilers.triton.loading import PythonLoader
from rtcbuild.text.python_imports import PythonProject
from tests.support.projects import run_python

OTHERS = {
    "a.py": "N = 1\nM = N\nN = 2\n_hidden = 3\n",
    "b.py": "__all__ = ['K']\nK = 4\nN = 5\nimport a as inner\n",
    "pkg/__init__.py": "from . import part\nfrom .part import P as Q\n",
    "pkg/part.py": "P = 6\n",
}
PROGRAMS = {
    "rebound": "A = 1\nB = A\nA = 2\nVALUE = (A, B)",
    "augmented": "A = 1\nA += 2\nVALUE = A",
    "only augmented": "VALUE = 1\nB = 4\nVALUE *= B",
    "loop": "VALUE = []\nfor i in range(3):\n    VALUE += [i]",
    "method": "T = {}\nT.update(a=1)\nVALUE = T['a']",
    "alias": "T = [1]\nU = T\nU.append(2)\nVALUE = len(T)",
    "helper": "T = []\ndef fill():\n    T.append(1)\nfill()\nVALUE = len(T)",
    "changed last": "VALUE = [1]\nVALUE.append(2)",
    "read in a function": "T = [1]\ndef VALUE():\n    return T\nT.append(2)",
    "global": "A = 0\ndef set_up():\n    global A\n    A = 7\nset_up()\nVALUE = A",
    "class": "class C:\n    N = 1\nC.N = 2\nVALUE = C.N",
    "condition": "import sys\nVALUE = 1\nif sys.maxsize:\n    VALUE = 2",
    "fallback": "try:\n    from nowhere import VALUE\nexcept ImportError:\n    VALUE = 3",
    "order of asking": "from a import N, M\nVALUE = (N, M)",
    "stars": "N = _hidden = 0\nfrom a import *\nfrom b import *\nVALUE = (N, K, _hidden)",
    "module of a module": "from b import inner\nVALUE = inner.M",
    "package": "import pkg.part\nfrom pkg import Q, part\nVALUE = (pkg.part.P, Q, part.P)",
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_value_is_pythons_own_and_every_file_that_ran_was_traced(tmp_path, name):
    (tmp_path / "pkg").mkdir()
    for file, text in {**OTHERS, "main.py": PROGRAMS[name]}.items():
        (tmp_path / file).write_text(text)
    expected = run_python("from main import VALUE as v; print(v() if callable(v) else v)", cwd=tmp_path)
    main = tmp_path / "main.py"
    main.write_text(f"import no_such_framework\n{PROGRAMS[name]}\nx = no_such_framework.run()\n")
    project = PythonProject(main, [])
    loader = PythonLoader(project, tmp_path, absolute_names=True)
    value = loader.value(main, "VALUE")
    assert f"{value() if callable(value) else value}\n" == expected
    assert set(loader.texts) <= set(map(str, project.trace(main, "VALUE").statements))

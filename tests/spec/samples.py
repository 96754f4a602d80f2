"""Writes one-kernel specs, and takes them as far as a compiler's input."""

import textwrap
from pathlib import Path

import pytest

from rtcbuild.plan import plan
from rtcbuild.render import Renderer
from rtcbuild.runtime.errors import SpecError
from rtcbuild.spec import read_spec
from tests.support.projects import make_project

EVERY_KEY = Path(__file__).with_name("every_key.yaml").read_text()
HEAD = "archs: [sm_80]\nkernels:\n  k:\n    template: k.j2\n"


def spec_text(keys=""):
    """Return a spec whose kernel `k` has these keys, from line 5 on."""
    return HEAD + textwrap.indent(textwrap.dedent(keys).strip("\n"), "    ") + "\n"


def read(root, text, files=None, **options):
    return read_spec(make_project(root, text, {"k.j2": "", **(files or {})}).spec, **options)


def read_kernel(root, keys, files=None):
    return read(root, spec_text(keys), files).kernels[0]


def render_all(spec):
    renderer = Renderer(spec)
    return [renderer.render(variant, target) for variant in plan(spec) for target in variant.targets]


def render(root, template, keys="", files=None):
    """Return what each image of `k` is compiled from."""
    return render_all(read(root, spec_text(keys), {"k.j2": template, **(files or {})}))


def refusal(function, *args, **options):
    """Return the message of the SpecError that a call raises."""
    with pytest.raises(SpecError) as caught:
        function(*args, **options)
    return str(caught.value)


def slots(value):
    """Yield each container in nested lists and mappings, with each of its keys."""
    for key in list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from slots(value[key])


def texts(expressions):
    return [expression.text for expression in expressions]

"""The JAX functions on a real GPU."""

import sys

import pytest

import rtcbuild
from tests.support.projects import EXAMPLES, REPOSITORY, make_project, run, run_python, succeeded
from tests.xla.checks import CHECKS, SPEC, W, same

LITTLE_MEMORY = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return rtcbuild.build(SPEC, output=tmp_path_factory.mktemp("jax") / "xla_tests.rtcb", arch="native")


@pytest.fixture
def functions(jax, path):
    import rtcbuild.jax

    with rtcbuild.load(path) as loaded:
        yield rtcbuild.jax.register(loaded)


@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.__name__)
def test_on_the_gpu(jax, functions, check):
    check(jax, functions)


def test_scratch_from_xlas_allocator_serves_a_call_that_had_no_plan(jax, functions, monkeypatch):
    monkeypatch.setattr("rtcbuild.jax.planning.kinds_of_gpu", list)
    same(jax.jit(lambda x: functions.reverse(functions.reversed_square(x)))(W), W * W)


def test_graph_replays_without_the_handler_and_keeps_its_code(jax, path):
    """Once the bundle is closed the handler refuses, so only a replay can give a result."""
    import rtcbuild.jax

    loaded = rtcbuild.load(path)
    reverse = rtcbuild.jax.register(loaded).reverse

    @jax.jit
    def chain(x):
        for _ in range(9):
            x = reverse(x)
        return x

    x = jax.numpy.asarray(W)
    for _ in range(10):
        chain(x).block_until_ready()
    loaded.close()
    same(chain(x), W[::-1])


def test_persistent_cache_never_runs_another_bundles_code(jax, tmp_path):
    spec = """
        archs: [native]
        kernels:
          set: {source: set.cu, args: {y: "out int32[]"}, launch: {grid: 1, block: 1}}
    """
    script = """
        import sys, jax, rtcbuild, rtcbuild.jax
        hits = []
        jax.monitoring.register_event_listener(lambda event, **_: hits.append(event.endswith("/cache_hits")))
        print(jax.jit(rtcbuild.jax.register(rtcbuild.load(sys.argv[1])).set)(), any(hits))
    """
    cache = {"JAX_COMPILATION_CACHE_DIR": tmp_path / "cache", "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": 0}
    project, printed = make_project(tmp_path, spec), []
    for value in (1, 2, 1):
        project.write("set.cu", f'extern "C" __global__ void set(int* y) {{ *y = {value}; }}')
        printed.append(run_python(script, project.build(), env={**cache, **LITTLE_MEMORY}).strip())
    assert printed == ["1 False", "2 False", "1 True"]


def test_transformer_block_trains_as_with_jaxs_own_operations(jax, tmp_path):
    library = rtcbuild.build(REPOSITORY / "kernels.yaml", output=tmp_path / "ops.rtcb", arch="native")
    printed = succeeded(run(sys.executable, EXAMPLES / "14_training" / "train_jax.py", library, env=LITTLE_MEMORY))
    assert "match" in printed.splitlines()[-1]

"""Replications are independent and reproducible, or the run reports that they are not."""

import numpy as np
import pytest

from simstat.core.errors import SimstatError
from simstat.execution.call_records import FORMAT_VERSION

EXPECTED_DRAWS = [
    0.8468037549641361, 0.034106794016412145, 0.04392321429571033, 0.765409901375701,
    0.7959996347260412,
]  # fmt: skip
BASE_CODE = """
import copy, functools, itertools, multiprocessing, os, random
import numpy as np
def total(data): return float(np.sum(data))
"""


@pytest.fixture
def sum_study(custom_study):
    """A function that runs a custom study whose one method sums the data."""
    return lambda code, **settings: custom_study(
        code, BASE_CODE, **{"replications": 60, **settings}
    )


def test_streams_and_call_format_are_stable(custom_study, replication_table):
    """If this fails, cached calls would be misread: raise the version, and tell users."""
    code = """
        import random
        OWN = np.random.default_rng()
        def generate(rng, n): return rng.random()
        def a(data, rng, k):
            return {"data": data, "rng": rng.random(), "np": np.random.random(),
                    "py": random.random(), "own": OWN.random()}
        """
    custom_study(code, factors={"n": 3}, methods={"a": {"k": 2}}, replications=2, seed=7)
    actual = replication_table()[["data", "rng", "np", "py", "own"]].to_numpy().tolist()
    assert (FORMAT_VERSION, actual[1]) == (2, EXPECTED_DRAWS)


@pytest.mark.parametrize(
    "body",
    [
        "np.random.seed(42); return np.random.normal(size=5)",
        "np.random.seed(42); return np.random.binomial(1, 0.5, 5)",
        "random.seed(1); return random.random()",
        "return np.random.default_rng(1).normal(size=5)",
        "return np.random.RandomState(n).poisson(3, 5)",
        "np.random.seed(7); return np.random.normal(size=3 + rng.integers(3))",
        "return np.random.default_rng(rng.integers(20)).normal(size=5)",
        "return _sample(5, random_state=3)",
    ],
)
def test_reseeded_data_raise_error_with_line_number(sum_study, body):
    code = f"def generate(rng, n=4):\n    {body}\n"
    code += "def _sample(n, **given): return np.random.default_rng(*given.values()).random(n)"
    for _ in range(2):  # the second run must also fail, despite the cached calls
        with pytest.raises(
            SimstatError, match=r"generate\(\) repeats its data.*study.py, line [67]"
        ):
            sum_study(code)
    assert sum_study(code, fixed_data=True).notes == []


@pytest.mark.parametrize(
    "code",
    [
        "def generate(rng): return rng.binomial(1, 0.5, 2)",
        "def generate(): return np.random.binomial(1, 1e-9, 2)",
        "def generate(rng): return rng.normal(0.3, 0, 4)",
        "def generate(): return 5",
        "def generate(rng): return rng.choice(np.linspace(0, 1, 4), 3)",
        "def generate(rng): np.random.seed(rng.integers(2**32)); return np.random.binomial(1, .5)",
        "def generate(rng): return np.random.default_rng(0).random(3) + rng.integers(2, size=3)",
        "def generate(rng): np.random.seed(0); return np.random.random(3) + rng.random(3)",
    ],
)
def test_discrete_degenerate_and_fixed_designs_are_accepted(sum_study, code):
    assert sum_study(code).notes == []


def test_unexplained_constant_data_produce_note(sum_study):
    (note,) = sum_study("def generate(): return np.linspace(0, 1, 4)").notes
    assert "the same data in every replication" in note


@pytest.mark.parametrize(
    "code",
    [
        """
        class Sampler:
            def __init__(self): self.rng = np.random.default_rng(1)
        SAMPLERS = {"normal": Sampler()}
        def generate(): return SAMPLERS["normal"].rng.normal()
        """,
        "def generate(own=np.random.RandomState(1)): return own.normal()",
        "OWN = np.random.default_rng(1)\ndef generate(): return copy.deepcopy(OWN).normal()",
        """
        def generate():
            (other := np.random.RandomState()).set_state(np.random.get_state())
            return other.normal()
        """,
        "def generate(rng): return sum(child.normal() for child in rng.spawn(2))",
        "def generate(rng): return np.random.normal() if rng.random() < 0.1 else rng.normal()",
        """
        def _draw(): return np.random.normal()
        def generate():
            with multiprocessing.get_context("fork").Pool(1) as pool: return pool.apply(_draw)
        """,
        """
        import numba
        @numba.njit
        def _draw(): return np.random.normal()
        def generate(): return _draw()
        """,
    ],
    ids=["object", "default", "copy", "state", "spawn", "seldom", "pool", "numba"],
)
def test_reachable_generator_is_seeded_per_replication(sum_study, replication_table, code):
    count = 8 if "Pool" in code else 60
    sum_study(code, replications=count // 2)  # a second process runs the remainder
    assert sum_study(code, replications=count).notes == []
    assert replication_table()["estimate"].nunique() == count


def test_forked_workers_have_distinct_streams(sum_study, replication_table):
    code = """
        def _draw(queue): queue.put(np.random.normal())
        def generate():
            fork = multiprocessing.get_context("fork")
            queue = fork.SimpleQueue()
            for _ in range(3):
                (worker := fork.Process(target=_draw, args=[queue])).start()
                worker.join()
            return len({queue.get() for _ in range(3)})
        """
    sum_study(code, replications=2)
    assert list(replication_table()["estimate"]) == [3, 3]


def test_generator_duplicated_across_processes_raises_error(sum_study):
    code = """
        @functools.cache
        def _own(): return np.random.default_rng(1)
        def generate(): return _own().normal(size=3)
        """
    with pytest.raises(SimstatError, match=r"generate\(\) repeats its data: every process"):
        sum_study(code)


@pytest.mark.parametrize(
    ("code", "expected_prefix"),
    [
        ("def generate(): return random.SystemRandom().random()", "The data are not repeatable"),
        (
            "def generate(): return 1\nN = itertools.count()\ndef odd(data): return next(N)",
            "odd is not repeatable: it gave another result",
        ),
        (
            "def generate(): return 1\ndef odd(data): return {'estimate': 1, 'u': os.getpid()}",
            "odd is not repeatable: it gave another 'u'",
        ),
    ],
)
def test_nondeterminism_is_reported_on_every_run(sum_study, code, expected_prefix):
    for _ in range(2):
        (message,) = sum_study(code).notes
        assert message.startswith(expected_prefix)


def test_simulated_truth_inflates_mcse_or_raises_error(custom_study, result_row):
    code = "def mean(data): return data.mean()\ndef truth(rng): return rng.normal(1, {})"
    exact = result_row(custom_study(code.format(0)), "bias")
    simulated = custom_study(code.format(0.01))
    (truth_mcse,) = simulated.details["true_values"]["mcse"]
    assert truth_mcse == pytest.approx(0.01 / 10**0.5, rel=0.75)
    assert result_row(simulated, "bias")["mcse"] == pytest.approx(
        np.hypot(exact["mcse"], truth_mcse)
    )
    with pytest.raises(SimstatError, match=r"truth\(\) is itself simulated.*times as much"):
        custom_study(code.format(0.3))

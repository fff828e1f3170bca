"""Results are reproducible byte for byte, and unchanged work is not simulated again."""

import shutil
from contextlib import chdir
from dataclasses import replace

import grimp
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simstat.aggregation.result_tables import build_study_results
from simstat.cache import store
from simstat.cache.source_hash import find_kind_dependencies
from simstat.config.loader import validate_config
from simstat.config.yaml_parser import Document
from simstat.core import source_imports
from simstat.core.cell import Cell
from simstat.core.kind import CellCost
from simstat.execution import block_runner
from simstat.execution.job_packing import PackingOptions, pack_batches, run_batch
from simstat.planning.cell_plan import CellPlan
from simstat.planning.plan import build_plan
from simstat.studies.estimators import simulation
from simstat.testing import run_study

# Blocks of 5,000 and 2,000.
BASE_STUDY = {"kind": "estimators", "m": [400, 1000], "replications": 9000}


@pytest.fixture
def simulated_blocks(monkeypatch):
    """The (m, replication count) of every simulated block."""
    recorded = []

    def create_spy_simulator(cell, content):
        simulate = simulation.create_simulator(cell, content)

        def record_and_simulate(block, method_groups, get_call_results):
            recorded.append((cell.settings["m"], block.size))
            return simulate(block, method_groups, get_call_results)

        return record_and_simulate

    monkeypatch.setattr(
        simulation, "KIND", replace(simulation.KIND, create_simulator=create_spy_simulator)
    )
    return recorded


def to_csv(results):
    return results.table.to_csv()


def test_new_level_and_title_simulate_only_new_level(study, simulated_blocks):
    before = study(BASE_STUDY, m=400).table
    simulated_blocks.clear()
    after = study(BASE_STUDY, title="New").table
    assert {m for m, _ in simulated_blocks} == {1000}
    assert list(after.loc[after["m"] == 400, "estimate"]) == list(before["estimate"])


def test_extended_run_reuses_blocks_and_equals_fresh_run(study, simulated_blocks, tmp_path):
    study(BASE_STUDY, m=1000, replications=4500)
    simulated_blocks.clear()
    extended = to_csv(study(BASE_STUDY, m=1000))
    assert simulated_blocks == [(1000, 2000), (1000, 2000), (1000, 1000)]
    shortened = to_csv(study(BASE_STUDY, m=1000, replications=3000))
    for replications, expected in ((9000, extended), (3000, shortened)):
        shutil.rmtree(tmp_path / "results")
        assert to_csv(study(BASE_STUDY, m=1000, replications=replications)) == expected


def test_new_method_or_key_order_preserves_estimates(study):
    original = study(BASE_STUDY, m=5, methods=["var_mle", "mean"])
    assert to_csv(original) == to_csv(
        study(dict(reversed(BASE_STUDY.items())), m=5, methods=["mean", "var_mle"])
    )
    extended = study(
        BASE_STUDY, m=5, methods={"var_mle": {}, "sd": {"correction": "bootstrap", "draws": 3}}
    )
    estimates = [
        r.table.loc[r.table["method"] == "var_mle", "estimate"] for r in (original, extended)
    ]
    assert list(estimates[0]) == list(estimates[1])


def test_different_seed_changes_results(study):
    assert to_csv(study(BASE_STUDY, m=5, seed=1)) != to_csv(study(BASE_STUDY, m=5, seed=2))


@pytest.mark.parametrize(
    "corrupt", [lambda data: data[:-100], lambda data: data[:-9] + b"\xff" + data[-8:]]
)
def test_only_corrupt_entries_are_recomputed(study, simulated_blocks, tmp_path, corrupt):
    expected = to_csv(study(BASE_STUDY))
    (block_file,) = tmp_path.glob("results/blocks/*/*/*")
    (result_file,) = tmp_path.glob("results/cells/*/*/*")
    for path in (block_file, result_file):  # the last records are those of the second cell
        path.write_bytes(corrupt(path.read_bytes()))
    simulated_blocks.clear()
    assert to_csv(study(BASE_STUDY)) == expected
    assert len({m for m, _ in simulated_blocks}) == 1


@pytest.fixture(scope="module")
def unpacked_run(tmp_path_factory):
    study = BASE_STUDY | {"m": [3, 300], "replications": 150_000, "methods": ["mean"]}
    return study, to_csv(run_study(study, tmp_path_factory.mktemp("whole")))


@settings(max_examples=4)
@given(st.integers(1, 7), st.floats(0.001, 0.3), st.randoms())
def test_results_are_independent_of_packing_and_job_order(
    unpacked_run, tmp_path_factory, slot_count, job_seconds, rng
):
    study, expected = unpacked_run
    directory = tmp_path_factory.mktemp("packed")
    config = validate_config(directory / "config.yaml", Document({"studies": {"study": study}}))
    plan = build_plan(config, directory, isolate=False)
    with chdir(directory):
        batches = pack_batches(
            plan.studies["study"], PackingOptions(slot_count, job_seconds, job_seconds)
        )
        for batch in rng.sample(batches, len(batches)):
            run_batch(batch, lambda fraction: None)
        log_files = set(directory.glob("results/blocks/*/*/*"))
        assert to_csv(build_study_results(plan.studies["study"])) == expected
    assert set(directory.glob("results/blocks/*/*/*")) == log_files


def test_mcse_target_is_met_without_excess_replications(study):
    results = study(kind="estimators", m=[2, 50], replications={"mcse": {"bias": 0.004}})
    max_mcse = results.table.query("measure == 'bias'").groupby("m")["mcse"].max()
    assert max_mcse.between(0.003, 0.004).all()
    assert results.replications[0] > 10 * results.replications[1]
    assert not results.notes


def test_mcse_target_reports_reaching_max(study):
    results = study(kind="estimators", m=2, replications={"mcse": {"bias": 1e-4}, "max": 3000})
    assert results.replications == [3000]
    assert "max stopped the run short, at 3,000" in results.notes[0]


def test_pilot_is_excluded_from_results(study):
    adaptive = study(kind="estimators", m=5, replications={"mcse": {"bias": 0.02}})
    assert to_csv(adaptive) == to_csv(
        study(kind="estimators", m=5, replications=adaptive.replications[0])
    )


def test_simulation_imports_no_presentation_code():
    graph = grimp.build_graph("simstat", cache_dir=None)
    entry_modules = graph.find_matching_modules("simstat.studies.*.simulation")
    entry_modules |= graph.find_matching_modules("simstat.studies.*.settings")
    imported_modules = set().union(*map(graph.find_upstream_modules, entry_modules))
    assert len(imported_modules) > 50
    assert not [n for n in imported_modules if store.is_presentation_module(n.split(".")[1:])]


def test_cluster_packing_creates_few_long_jobs(tmp_path):
    (tmp_path / "study.py").write_text("def generate(rng): return 1\ndef f(data): return data")
    studies = {
        "own": {"kind": "custom", "replications": 9000},
        "long": BASE_STUDY | {"replications": 1e9},
    }
    config = validate_config(tmp_path / "config.yaml", Document({"studies": studies}))
    with chdir(tmp_path):
        plan = build_plan(config, tmp_path, isolate=False)
        custom_batches, long_batches = (
            pack_batches(study, PackingOptions.for_cluster(100)) for study in plan.studies.values()
        )
    assert len(custom_batches) == 1 and custom_batches[0].seconds < 300
    assert len(long_batches) > 10 and all(150 < job.seconds < 3600 for job in long_batches)


@pytest.mark.parametrize("reference", [None, "var_mle"])
def test_new_method_simulates_only_itself_and_reference(study, monkeypatch, tmp_path, reference):
    simulated_methods = set()

    def create_spy_simulator(cell, content):
        simulate = simulation.create_simulator(cell, content)

        def record_and_simulate(block, method_groups, get_call_results):
            simulated_methods.update(method.name for (method,) in method_groups)
            return simulate(block, method_groups, get_call_results)

        return record_and_simulate

    monkeypatch.setattr(
        simulation, "KIND", replace(simulation.KIND, create_simulator=create_spy_simulator)
    )
    study(BASE_STUDY, methods=["mean", "var_mle"], reference=reference)
    simulated_methods.clear()
    extended = study(BASE_STUDY, methods=["mean", "var_mle", "sd"], reference=reference)
    assert simulated_methods == {"sd", reference} - {None}
    shutil.rmtree(tmp_path / "results")
    fresh = study(BASE_STUDY, methods=["mean", "var_mle", "sd"], reference=reference)
    assert to_csv(extended) == to_csv(fresh)
    assert extended.differences.to_csv() == fresh.differences.to_csv()
    assert set(fresh.differences["method"]) == ({"mean", "sd"} if reference else set())


def test_cache_key_covers_only_code_and_libraries_of_kind(
    study, simulated_blocks, tmp_path, monkeypatch
):
    package = shutil.copytree(
        source_imports.PACKAGE_ROOT,
        tmp_path / "simstat",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    versions = dict(store.read_library_versions())
    monkeypatch.setattr(source_imports, "PACKAGE_ROOT", package)
    monkeypatch.setattr(store, "read_library_versions", lambda: versions)
    for module, name in ((store, "hash_package"), (block_runner, "hash_kind_code")):
        monkeypatch.setattr(module, name, getattr(module, name).__wrapped__)

    def is_invalidated_by(dependency):
        if dependency in versions:
            versions[dependency] += ".1"
        else:
            (package / dependency).write_text((package / dependency).read_text() + "EDITED = 1\n")
        simulated_blocks.clear()
        study(kind="estimators", m=2, methods=["mean"], replications=10)
        return bool(simulated_blocks)

    used = ["studies/estimators/samples.py", "inference/moments.py", "numpy", "scipy", "python"]
    unused = ["studies/logistic/simulation.py", "plotting/cached_render.py", "matplotlib", "pandas"]
    assert [is_invalidated_by(change) for change in ["numpy", *used, *unused]] == [True] * 6 + [
        False
    ] * 4


@pytest.mark.parametrize("kind_package", ["estimators", "cross_validation", "solvers"])
def test_import_scan_finds_all_dependencies_of_kind(kind_package):
    graph = grimp.build_graph("simstat", cache_dir=None)
    for reader in ("selection", "table"):  # the values that they load are hashed instead
        graph.remove_module(f"simstat.data.{reader}")
    files, _ = find_kind_dependencies(kind_package)
    names = (file.relative_to(source_imports.PACKAGE_ROOT.parent).with_suffix("") for file in files)
    scanned_modules = {".".join(name.parts).removesuffix(".__init__") for name in names}
    assert (
        graph.find_upstream_modules(f"simstat.studies.{kind_package}.simulation") <= scanned_modules
    )
    assert ("simstat.methods.lasso" in scanned_modules) == (kind_package == "cross_validation")


@given(st.integers(1, 300), st.integers(1, 9), st.sampled_from([None, 1, 7]), st.booleans())
def test_shard_spans_partition_the_replications(total, shard_count, batch_size, is_interleaved):
    cost = CellCost(block_size=100, seconds=None, batch_size=batch_size)
    plan = CellPlan(Cell({}, ()), cost, total, "", "", "", True, None)
    shards = [
        list(plan.iter_shard_spans(total, index, shard_count, is_interleaved))
        for index in range(shard_count)
    ]
    assert sorted(i for spans in shards for span in spans for i in range(*span)) == [*range(total)]
    assert is_interleaved or max(map(len, shards)) <= 2

"""Estimates in one file per job, with variances, and with a column per estimand."""

from contextlib import chdir

import numpy as np
import pandas as pd
import pytest

from simstat.commands.watch.untraced_inputs import UntracedInputs
from simstat.config.loader import validate_config
from simstat.config.yaml_parser import Document
from simstat.core.errors import SimstatError
from simstat.planning.plan import build_plan
from simstat.studies.custom.estimates.loader import load_estimates
from simstat.studies.custom.estimates.settings import Estimates

JOBS = {"kind": "estimates", "data": {"file": "out/job_*.csv"}, "truth": 1, "reference": "a"}


def create_frame(**levels):
    index, rng = pd.MultiIndex.from_product(levels.values(), names=levels), np.random.default_rng(5)
    values = {"estimate": rng.normal(1, 1, len(index)), "se": rng.uniform(1, 2, len(index))}
    return pd.DataFrame(values, index).reset_index()


@pytest.fixture
def jobs_frame():
    return create_frame(job=[1, 2, 10], replication=range(1, 13), method=["a", "b"])


@pytest.fixture
def job_writer(tmp_path):
    """A function that writes one file for each level of `job`, without the columns `dropped`."""
    (tmp_path / "out").mkdir()

    def write_jobs(frame, dropped=()):
        for job, rows in frame.groupby("job"):
            rows.drop(columns=list(dropped)).to_csv(tmp_path / f"out/job_{job}.csv", index=False)

    return write_jobs


@pytest.fixture
def series_loader(tmp_path):
    """A function that returns the values read for each (method, estimand), without a run."""

    def load_series(frame=None, **settings):
        if frame is not None:
            frame.to_csv(tmp_path / "t.csv", index=False)
            settings = {"data": {"file": "t.csv"}, "reference": None, **settings}
        with chdir(tmp_path):
            (cell,) = load_estimates(Estimates(**JOBS | settings).get_source_spec()).content
        return {
            (method, estimand): {
                "index": series.indices.tolist(),
                "truth": series.truth.tolist(),
                **{key: values.tolist() for key, values in series.fields.items()},
            }
            for method, estimands in cell.methods.items()
            for estimand, series in estimands.items()
        }

    return load_series


def test_jobs_with_variances_match_direct_computation(study, job_writer, jobs_frame, result_row):
    job_writer(jobs_frame.assign(v=jobs_frame["se"] ** 2), dropped=["se"])
    results = study(JOBS, columns={"variance": "v", "replication": ["job", "replication"]})
    a, b = (rows.reset_index() for _, rows in jobs_frame.groupby("method"))
    assert result_row(results, "bias", method="b")["replications"] == 36
    expected_se = np.sqrt((b["se"] ** 2).mean())
    assert result_row(results, "model_se", method="b")["estimate"] == pytest.approx(expected_se)
    (difference,) = results.differences.query("measure == 'bias'")["mcse"]
    assert difference == pytest.approx((b["estimate"] - a["estimate"]).std() / 6)


def test_ids_restart_in_each_file_unless_a_column_distinguishes_the_files(
    series_loader, job_writer, jobs_frame
):
    expected = series_loader(jobs_frame.assign(replication=jobs_frame.index // 2))
    job_writer(jobs_frame, dropped=["job"])
    assert series_loader() == expected
    job_writer(jobs_frame.assign(n=jobs_frame["job"] * 10), dropped=["job"])
    with pytest.raises(SimstatError, match=r"line 2 of job_1.csv and line 2 of job_2.csv.*use: n"):
        series_loader()


def test_ids_pair_methods_across_files(series_loader, job_writer):
    frame = create_frame(replication=range(12), method=["a", "b"])
    job_writer(frame.assign(job=frame["method"]), dropped=["job"])
    assert series_loader() == series_loader(frame)


def test_repeated_results_are_rejected_whatever_their_ids(series_loader, job_writer, jobs_frame):
    columns = {"replication": ["job", "replication"]}
    job_writer(pd.concat([jobs_frame, jobs_frame[:20].assign(job=11)]))
    with pytest.raises(SimstatError, match=r"job_1.csv and job_11.csv have the same results"):
        series_loader(columns=columns)
    binary_frame = jobs_frame.assign(estimate=jobs_frame["replication"] % 2, se=1)
    job_writer(pd.concat([binary_frame, binary_frame[:20].assign(job=11)]))
    assert len(series_loader(columns=columns)["a", None]["index"]) == 46


def test_cache_and_watch_detect_new_edited_and_removed_files(job_writer, jobs_frame, tmp_path):
    config = validate_config(tmp_path / "config.yaml", Document({"studies": {"s": JOBS}}))

    def plan_study():
        plan = build_plan(config, tmp_path, isolate=False)
        return plan, plan.studies["s"].inputs.source.facts["table"]["rows"]

    job_writer(jobs_frame[:48], dropped=["job"])
    with chdir(tmp_path):
        (untraced_inputs := UntracedInputs(tmp_path / "config.yaml")).finish_run(plan_study()[0])
        job_writer(jobs_frame[48:], dropped=["job"])
        assert untraced_inputs.has_changed()
        plan, row_count = plan_study()
        (untraced_inputs := UntracedInputs(tmp_path / "config.yaml")).finish_run(plan)
        assert not untraced_inputs.has_changed()
    assert row_count == 72
    job_writer(jobs_frame[48:70], dropped=["job"])
    assert plan_study()[1] == 70
    (tmp_path / "out/job_1.csv").unlink()
    assert plan_study()[1] == 46


def test_invalid_variance_settings_raise_errors(series_loader):
    frame = create_frame(replication=range(5)).assign(v=[1, 2, -0.5, 1, 3])
    with pytest.raises(SimstatError, match=r"line 4, column 'v': -0.5 cannot be a variance"):
        series_loader(frame, columns={"variance": "v"})
    with pytest.raises(ValueError, match="both give the standard error"):
        series_loader(frame, columns={"variance": "v", "se": "se"})


def pivot_frame(frame, keys):
    index = [name for name in frame if name not in (*keys, "estimate", "se")]
    wide = frame.pivot(index=index, columns=keys)
    wide.columns = ["_".join(names) for names in wide.columns]
    return wide.reset_index()


def test_columns_per_estimand_equal_long_table(series_loader):
    frame = create_frame(replication=range(6), method=["a", "b"], estimand=["x", "z"])
    truth, keys = {"x": 1, "z": 2}, ("estimate", "se")
    expected = series_loader(frame, truth=truth)
    columns = {key: {name: f"{key}_{name}" for name in "xz"} for key in keys}
    wide = pivot_frame(frame, ["estimand"]).assign(true_z=2)
    assert series_loader(wide, columns=columns, truth=truth | {"z": "true_z"}) == expected
    assert series_loader(wide, columns=columns | {"method": "method"}).keys() == expected.keys()
    single_method = wide.query("method == 'a'").drop(columns="method")
    actual = series_loader(single_method, columns=columns, truth=truth)
    assert actual == {("estimate", name): expected["a", name] for name in "xz"}
    columns = {key: {m: {n: f"{key}_{m}_{n}" for n in "xz"} for m in "ab"} for key in keys}
    wide = pivot_frame(frame, ["method", "estimand"])
    assert series_loader(wide, columns=columns, truth=truth) == expected
    with pytest.raises(SimstatError, match="'a: y' has no estimate"):
        series_loader(wide, columns=columns | {"se": {"a": {"y": "se_a_x"}}})


def test_broom_names_with_underscores_and_a_single_term(series_loader):
    frame = create_frame(replication=range(6), estimand=["x"])
    broom_frame = frame.rename(columns={"se": "std_error", "estimand": "term"})
    assert series_loader(broom_frame, truth={"x": 1}) == series_loader(frame, truth={"x": 1})

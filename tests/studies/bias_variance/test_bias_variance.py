import numpy as np
import pytest
from numpy.polynomial import Polynomial

from simstat.core.cell import Block
from simstat.core.errors import SimstatError
from simstat.inference import curves
from simstat.populations import population
from simstat.populations.noise import PARAMETER_FREE_NOISE
from simstat.studies.bias_variance.report import build_section
from simstat.studies.bias_variance.report.figures import build_figures
from simstat.studies.bias_variance.settings import BiasVariance

SMOOTHERS = {
    "polynomial": {"degree": [0, 2, 5, 20]},
    "knn": {"k": [1, 2, 5, 21]},
    "spline": {"knots": [0, 4], "degree": [1, 3]},
    "ridge": {"lambda": [0, 0.05], "degree": [6, 30]},
    "min_norm": {"features": [4, 60]},
}
CUBIC = {"polynomial": {"degree": 3}}


@pytest.fixture
def bias_variance_study(study):
    return lambda **settings: study({"kind": "bias_variance", **settings})


def index_by_measure(results, column="estimate"):
    return results.table.set_index("measure")[column]


@pytest.mark.parametrize(
    "noise", [*PARAMETER_FREE_NOISE, {"name": "student_t", "df": 12}, {"name": "gamma", "a": 9}]
)
def test_all_smoothers_agree_with_exact_values(bias_variance_study, noise):
    # Test points midway between training points produce ties between neighbours.
    results = bias_variance_study(
        function="exp(x) + abs(x - 1)", x_range=[0, 3], n=21, test_points=41, noise=noise,
        methods=SMOOTHERS, reference={"method": "knn", "k": 2}, replications=1500,
    )  # fmt: skip
    for table in (results.table, results.differences):
        assert set(table[table["measure"] != "median_test_error"]["verdict"]) == {"agrees"}


def test_estimates_equal_theory_without_noise(bias_variance_study):
    results = bias_variance_study(
        n=21, test_points=41, noise_sd=0, methods=SMOOTHERS, replications=20
    )
    rows = results.table.dropna(subset="theory")
    assert set(rows["verdict"]) == {"agrees"}
    np.testing.assert_allclose(rows["estimate"], rows["theory"], rtol=1e-7, atol=1e-14)


def test_random_design_matches_reference_implementation(bias_variance_study):
    results = bias_variance_study(
        design="random", n=15, test_points=30, methods=CUBIC, replications=40
    )
    block, test_x = Block(results.cells[0], 0, 40), np.linspace(-1, 1, 30)
    rng = block.create_rng()
    x = rng.uniform(-1, 1, (40, 15))
    y = np.sin(np.pi * x) + 0.3 * rng.standard_normal(x.shape)
    noise = 0.3 * block.create_rng("test").standard_normal((40, 30))
    fits = [Polynomial.fit(*pair, 3) for pair in zip(x, y, strict=True)]
    errors = np.array([fit(test_x) for fit in fits]) - np.sin(np.pi * test_x)
    variance, losses = errors.var(axis=0, ddof=1).mean(), np.mean((errors - noise) ** 2, axis=1)
    expected = {
        "bias_squared": np.mean(errors.mean(axis=0) ** 2) - variance / 40,
        "variance": variance,
        "noise": np.mean(noise**2),
        "test_error": losses.mean(),
        "median_test_error": np.median(losses),
        "train_error": np.mean([(fit(a) - b) ** 2 for fit, a, b in zip(fits, x, y, strict=True)]),
        "decomposition_gap": losses.mean() - np.mean(errors**2) - 0.09,
    }
    assert index_by_measure(results).to_dict() == pytest.approx(expected, rel=1e-9)
    pointwise = results.details["curves"]["points"][0]
    np.testing.assert_allclose(pointwise["variance"], errors.var(axis=0, ddof=1))
    np.testing.assert_allclose(pointwise["fit_1"], fits[1](test_x), atol=1e-12)


def test_min_norm_test_error_matches_double_descent_formula(bias_variance_study):
    results = bias_variance_study(
        function="linear", n=20, p=[5, 19, 20, 23, 50], coefficients=[2], noise_sd=0.5
    )
    rows = results.select_rows("test_error").set_index("p")
    assert rows["verdict"].tolist() == ["agrees", *["unstable"] * 3, "agrees"]
    assert rows["theory"][5] == pytest.approx(0.25 + 0.25 * 5 / 14)
    assert rows["theory"][50] == pytest.approx(0.25 + 4 * (1 - 20 / 50) + 0.25 * 20 / 29)


@pytest.mark.parametrize("design", ["fixed", "random"])
def test_gaussian_features_agree_with_theory(bias_variance_study, design):
    methods = {"min_norm": {"features": [3, 40]}, "ridge": {"lambda": [0, 0.02, 1]}}
    results = bias_variance_study(
        function="linear", design=design, n=[15, 70], p=40, test_points=5, methods=methods
    )
    assert set(results.table.query("measure != 'median_test_error'")["verdict"]) == {"agrees"}


def test_only_high_degree_is_unstable_on_small_random_design(bias_variance_study):
    results = bias_variance_study(
        design="random", n=30, methods={"polynomial": {"degree": [3, 9]}}, replications=2000
    )
    unstable_rows = results.table[results.table["verdict"] == "unstable"]
    assert set(unstable_rows["degree"]) == {9}
    assert set(unstable_rows["measure"]) == {
        "bias_squared",
        "variance",
        "test_error",
        "decomposition_gap",
    }
    assert 0.15 < results.select_rows("median_test_error")["estimate"].iloc[1] < 0.3


@pytest.mark.parametrize("design", ["fixed", "random"])
def test_noise_counted_as_bias_disagrees(bias_variance_study, monkeypatch, design):
    original_getter = curves.ErrorCurve.bias_squared.fget
    monkeypatch.setattr(
        curves.ErrorCurve, "bias_squared", property(lambda self: original_getter(self) + 0.09)
    )
    verdicts = index_by_measure(bias_variance_study(design=design, methods=CUBIC), "verdict")
    assert verdicts["decomposition_gap"] == "disagrees"
    assert verdicts["bias_squared"] == ("disagrees" if design == "fixed" else "")


@pytest.mark.parametrize("design", ["fixed", "random"])
def test_incorrect_noise_scale_disagrees(bias_variance_study, monkeypatch, design):
    monkeypatch.setattr(
        population, "draw_standardised", lambda _, rng, size: rng.normal(0, 1.1, size)
    )
    verdicts = index_by_measure(
        bias_variance_study(design=design, methods=CUBIC, replications=4000), "verdict"
    )
    affected_measures = [
        "noise",
        "decomposition_gap",
        *["variance", "test_error"] * (design == "fixed"),
    ]
    assert set(verdicts[affected_measures]) == {"disagrees"}


def test_large_offsets_in_x_and_y_preserve_accuracy(bias_variance_study):
    results = bias_variance_study(
        function="1e6 + ((x - 2010) / 10)^5", x_range=[2000, 2020], n=21, noise_sd=0,
        methods={"polynomial": {"degree": 5}}, replications=5,
    )  # fmt: skip
    assert index_by_measure(results)[["train_error", "bias_squared"]].max() < 1e-17


def test_decomposition_gap_tolerates_rounding_of_large_offset(bias_variance_study):
    results = bias_variance_study(
        function="1e9 + sin(x)", noise_sd=1e-9, n=21, methods=SMOOTHERS, replications=200
    )
    assert set(results.select_rows("decomposition_gap")["verdict"]) == {"agrees"}


def test_adding_levels_and_methods_preserves_existing_rows(bias_variance_study):
    baseline_table = bias_variance_study(design="random", methods=CUBIC, replications=1200).table
    extended_results = bias_variance_study(
        design="random", methods={"polynomial": {"degree": [8, 3]}, "knn": {}}, replications=1200
    )
    columns = ["estimate", "mcse"]
    np.testing.assert_allclose(
        extended_results.table.query("degree == 3")[columns], baseline_table[columns], rtol=1e-9
    )


def test_user_function_may_take_arrays_or_scalars(bias_variance_study, tmp_path):
    code = "import math\ndef whole(x): return x * x\ndef single(x): return math.pow(x, 2)\n"
    (tmp_path / "truth.py").write_text(code)
    functions = ["x^2", "truth.py:whole", "truth.py:single"]
    results = bias_variance_study(function=functions, methods={"knn": {"k": 9}}, replications=50)
    assert results.select_rows("bias_squared")["theory"].nunique() == 1
    (tmp_path / "truth.py").write_text(code.replace("x * x", "x.size()"))
    with pytest.raises(SimstatError, match=r"truth\.py, line 2"):
        bias_variance_study(function="truth.py:whole")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"function": "1/2x"}, "is ambiguous"),
        ({"function": "log(x)"}, "undefined or too large at x = -1"),
        ({"function": "1 / x", "n": 51}, "at x = 0"),
        ({"function": "gone.py:f"}, "no file gone.py"),
        ({"x_range": [1, 0]}, "lower first"),
        ({"noise_sd": "x"}, "negative, undefined or too large at x = -1"),
        ({"noise_sd": "0.1 + y"}, "unknown name 'y'"),
        ({"noise_sd": -1}, "0 or more"),
        ({"noise_sd": "abs(x)", "function": "linear"}, "Give a number"),
        ({"noise": {"name": "student_t", "df": 2}}, "no SD to scale"),
        ({"noise": "cauchy"}, "no SD to scale"),
        ({"noise": {"name": "normal", "sd": 2}}, "no 'sd'"),
        ({"methods": ["mle"]}, "cannot be fitted to a numeric response"),
        ({"test_points": 1}, "both its ends"),
        ({"p": 5}, "only to function: linear"),
        ({"n": 9}, "no degree above 8"),
        ({"methods": {"knn": {"k": 51}}}, "cannot exceed the 50"),
        ({"methods": {"spline": {"knots": 47}}}, "below the 50"),
        ({"methods": ["min_norm"]}, "needs `features`"),
        ({"methods": ["polynomal"]}, "Did you mean 'polynomial'"),
        ({"function": "linear", "methods": ["spline"]}, "needs one predictor"),
        ({"function": "linear", "methods": {"min_norm": {"features": 11}}}, "cannot exceed p"),
        ({"function": "linear", "p": 1, "coefficients": [1, 2]}, "Raise p"),
    ],
)
def test_invalid_settings_raise_actionable_errors(bias_variance_study, settings, message):
    with pytest.raises(SimstatError, match=message):
        bias_variance_study(**settings)


@pytest.mark.parametrize(
    "settings",
    [
        {"methods": CUBIC, "replications": 1},
        {"methods": SMOOTHERS, "design": ["fixed", "random"], "n": [25, 40]},
        {"function": ["x", "linear"], "methods": ["ridge"]},
        {"function": "linear", "p": [3, 30], "coefficients": [[1], [1, 2]]},
        {"methods": {"polynomial": {"degree": 9}}, "design": "random", "n": 12},
    ],
)
def test_section_and_figures_build_for_varied_designs(bias_variance_study, settings):
    report_section = build_section(
        results := bias_variance_study(**{"replications": 30, **settings})
    )
    assert (
        "too few" if settings.get("replications") == 1 else "test error"
    ) in report_section.headline
    assert (
        len({figure.name for figure in build_figures(results)})
        == len([*build_figures(results)])
        > 0
    )


def test_finding_names_best_degree(bias_variance_study):
    results = bias_variance_study(n=20, methods={"polynomial": {"degree": [1, 3, 12]}})
    report_section = build_section(results)
    assert "lowest test error with degree 3:" in report_section.headline


def test_heteroscedastic_noise_matches_exact_smoother_variance(bias_variance_study):
    results = bias_variance_study(
        function="sin(2 * pi * x)", x_range=[0, 1], n=21, test_points=41, noise_sd="0.1 + x^2",
        methods=SMOOTHERS, replications=1500,
    )  # fmt: skip
    assert set(results.table.dropna(subset="theory")["verdict"]) == {"agrees"}
    x, test_x = np.linspace(0, 1, 21), np.linspace(0, 1, 41)
    smoother = np.vander(test_x, 3) @ np.linalg.pinv(np.vander(x, 3))
    rows = results.table.query("method == 'polynomial' and degree == 2").set_index("measure")
    assert rows["theory"]["variance"] == pytest.approx(np.mean(smoother**2 @ (0.1 + x**2) ** 2))
    assert rows["theory"]["noise"] == pytest.approx(np.mean((0.1 + test_x**2) ** 2))


def test_noise_without_fourth_moment_has_theory_but_is_unstable(bias_variance_study):
    noises = ["normal", {"name": "student_t", "df": 3}]
    rows = bias_variance_study(noise=noises, methods=CUBIC).select_rows(
        "variance", "noise", "test_error", "train_error"
    )
    normal_rows, heavy_tailed_rows = (group for _, group in rows.groupby("noise", sort=False))
    np.testing.assert_allclose(heavy_tailed_rows["theory"], normal_rows["theory"])
    # Noise is scaled to SD σ.
    np.testing.assert_allclose(heavy_tailed_rows["estimate"], heavy_tailed_rows["theory"], rtol=0.3)
    assert (set(normal_rows["verdict"]), set(heavy_tailed_rows["verdict"])) == (
        {"agrees"},
        {"unstable"},
    )


def test_fixed_gaussian_design_is_stable_across_versions(bias_variance_study):
    """Exact values depend on the design. The expected value is from version 0.1.0."""
    rows = bias_variance_study(function="linear", design="fixed", n=15, replications=2).select_rows(
        "variance"
    )
    assert rows["theory"].item() == pytest.approx(0.185230292318, rel=1e-9)


def test_lasso_selects_all_at_zero_penalty_and_none_at_large_penalty(bias_variance_study):
    methods = {"lasso": {"lambda": [0, 0.1, 100]}, "ridge": {"lambda": 1}}
    results = bias_variance_study(
        function="linear", coefficients=[2, 1], methods=methods, replications=50
    )
    true_positive_rates, false_discovery_rates = (
        results.select_rows(measure)["estimate"]
        for measure in ("true_positive_rate", "false_discovery_rate")
    )
    assert true_positive_rates.tolist() == [1, 1, 0]
    assert (
        false_discovery_rates.iloc[0] == pytest.approx(0.8)
        and 0 < false_discovery_rates.iloc[1] < 0.4
        and false_discovery_rates.iloc[2] == 0
    )


def test_polynomial_memory_estimate_is_small_for_many_test_points(bias_variance_study):
    (cell,) = bias_variance_study(test_points=200_000, methods=CUBIC, replications=2).cells
    assert BiasVariance(kind="bias_variance").estimate_cost(cell).memory_bytes < 2e8

"""Set-up text for the regression kinds: their data, noise and methods."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from simstat.core.cell import Cell
from simstat.core.number_format import format_level
from simstat.findings.section import Formula
from simstat.formatting import capitalise_first
from simstat.methods.base.penalties import format_objective
from simstat.methods.base.registry import create_regression
from simstat.populations.factory import get_signal_type, has_sobol_test_points
from simstat.study_results import design_text
from simstat.study_results.model import StudyResults

_STRUCTURE_PHRASES = {"equal": "between any two", "ar1": "between neighbours (AR(1))"}
_DESIGN_PHRASES = {"fixed": "equally spaced", "random": "uniform and drawn afresh"}


def describe_distributions(results: StudyResults, key: str) -> str:
    """Describe the distributions of setting `key`: "normal or Student t (df = 3 or 5)"."""
    labels = results.display_labels
    families: dict[str, dict[str, list[object]]] = {}
    for distribution in design_text.collect_setting_values(results.cells, key):
        parameters = families.setdefault(distribution["name"], {})
        for name, value in distribution.items():
            if name != "name" and value is not None:
                parameters.setdefault(name, []).append(value)
    parts = []
    for family, parameters in families.items():
        levels = "; ".join(
            f"{labels.format_setting(k)} = {design_text.format_levels(v, 'or')}"
            for k, v in parameters.items()
        )
        parts.append(labels.format_level(key, family) + (f" ({levels})" if levels else ""))
    return design_text.join_items(parts, "or")


def describe_noise(results: StudyResults) -> str:
    """Describe the noise, as in "normal noise of SD 0.3"."""
    shape = describe_distributions(results, "noise")
    if snr := design_text.format_setting_levels(results.cells, "snr"):
        return f"{shape} noise, scaled to a signal-to-noise ratio Var f(x)/σ² of {snr}"
    return f"{shape} noise of SD {design_text.format_setting_levels(results.cells, 'noise_sd')}"


def describe_predictors(cells: Sequence[Cell]) -> str:
    """Describe the predictors: "p = 5 independent Gaussian predictors of variance 1"."""
    uniform_cells = [cell for cell in cells if cell.settings["predictors"] == "uniform"]
    gaussian_cells = [cell for cell in cells if cell.settings["predictors"] == "gaussian"]
    phrases = []
    if any(design_text.collect_setting_values(gaussian_cells, "correlation")):
        correlation = design_text.format_setting_levels(gaussian_cells, "correlation")
        structure = _describe_levels(gaussian_cells, "structure", _STRUCTURE_PHRASES)
        phrases.append(
            f"Gaussian predictors of variance 1, with correlation {correlation} {structure}"
        )
    elif gaussian_cells:
        phrases.append("independent Gaussian predictors of variance 1")
    if uniform_cells:
        phrases.append(f"independent uniform predictors on {_describe_intervals(uniform_cells)}")
    return f"p = {design_text.format_setting_levels(cells, 'p')} {', or '.join(phrases)}"


def _describe_levels(cells: Sequence[Cell], key: str, phrases: Mapping[str, str]) -> str:
    levels = design_text.collect_setting_values(cells, key)
    return design_text.join_items((phrases[level] for level in levels), "or")


def _describe_intervals(cells: Sequence[Cell]) -> str:
    bounds = design_text.collect_setting_values(cells, "x_range")
    intervals = (f"[{format_level(low)}, {format_level(high)}]" for low, high in bounds)
    return design_text.join_items(intervals, "or")


def describe_signal(cells: Sequence[Cell]) -> Iterator[str]:
    """Yield sentences on f, its predictors and the test points."""
    univariate, multivariate, linear = (
        [cell for cell in cells if get_signal_type(cell.settings) == signal_type]
        for signal_type in ("univariate", "multivariate", "linear")
    )
    if univariate:
        function = design_text.format_setting_levels(univariate, "function")
        design = _describe_levels(univariate, "design", _DESIGN_PHRASES)
        point_count = design_text.format_setting_levels(univariate, "test_points")
        yield (
            f"Here f(x) = {function} on {_describe_intervals(univariate)}. The training x are "
            f"{design}, and the {point_count} test points are equally spaced."
        )
    if multivariate:
        function = design_text.format_setting_levels(multivariate, "function")
        yield f"Here f(x) = {function}, on {describe_predictors(multivariate)}."
    if linear:
        yield f"The linear f(x) = {_describe_weights(linear)}, on {describe_predictors(linear)}."
    if "fixed" in design_text.collect_setting_values([*multivariate, *linear], "design"):
        yield "On the fixed design the predictors are drawn once."
    if sobol_cells := [cell for cell in cells if has_sobol_test_points(cell.settings)]:
        point_count = design_text.format_setting_levels(sobol_cells, "test_points")
        start = "A" if len(sobol_cells) == len(cells) else "Where no exact test error is known, a"
        yield (
            f"{start} fixed Sobol sequence of {point_count} test points stands for the "
            "predictors' distribution."
        )


def _describe_weights(cells: Sequence[Cell]) -> str:
    coefficients = design_text.format_setting_levels(cells, "coefficients")
    intercept = design_text.format_setting_levels(cells, "true_intercept")
    weights = f"w = {coefficients}" if coefficients else "equal weights of norm 1"
    if coefficients and any(len(c.settings["coefficients"]) < c.settings["p"] for c in cells):
        weights += ", padded with zeros"
    return f"b + wᵀx has b = {intercept} and {weights}" if intercept else f"wᵀx has {weights}"


def iter_penalty_formulas(
    results: StudyResults, model: str, has_intercept: bool
) -> Iterator[Formula]:
    """Yield the penalised objective, and then the formula of each method that departs from it."""
    methods = {method.name: method for cell in results.cells for method in cell.methods}
    formulas = [f for method in methods.values() if (f := create_regression(method).formula)]
    objective, description = format_objective(model, has_intercept)
    suffix = " The methods below change the penalty or the fit." if formulas else ""
    yield Formula(objective, description + suffix)
    yield from (Formula(*formula) for formula in formulas)


def describe_methods(results: StudyResults) -> Iterator[str]:
    """Yield one sentence for each method of the study."""
    methods_by_name = {method.name: method for cell in results.cells for method in cell.methods}
    for name in results.display_labels.sort_levels("method", methods_by_name):
        yield describe_method(results, name, create_regression(methods_by_name[name]).description)
    yield from describe_bases(results)


def describe_bases(results: StudyResults) -> Iterator[str]:
    """Yield one sentence for each method that is fitted to basis functions of x."""
    cells = [cell for cell in results.cells if get_signal_type(cell.settings) == "univariate"]
    settings_by_method: dict[str, list[Mapping[str, Any]]] = {}
    for method in dict.fromkeys(method for cell in cells for method in cell.methods):
        if "basis" in method.settings and "model" not in method.settings:
            settings_by_method.setdefault(method.name, []).append(method.settings)
    for name, all_settings in settings_by_method.items():
        phrases = [
            _describe_basis(basis, [s for s in all_settings if s["basis"] == basis])
            for basis in dict.fromkeys(settings["basis"] for settings in all_settings)
        ]
        method_phrase = results.display_labels.format_method_phrase({"method": name}, ())
        yield f"For {method_phrase}, the features of x are {', or '.join(phrases)}."


def _describe_basis(basis: str, all_settings: Sequence[Mapping[str, Any]]) -> str:
    def format_key(key: str) -> str:
        return design_text.format_levels((settings[key] for settings in all_settings), "or")

    if basis == "gaussian":
        width = format_key("width") if all_settings[0]["width"] else "equal to their spacing"
        return f"{format_key('centres')} equally spaced Gaussian functions of width {width}"
    functions = "raw powers" if basis == "monomial" else "Legendre polynomials"
    return f"its {functions} up to degree {format_key('degree')}"


def describe_method(results: StudyResults, name: str, description: str) -> str:
    """Return `description` as a sentence, after the method's label unless it starts so."""
    title = results.display_labels.format_level("method", name)
    if title.split()[0].lower() in description.lower().replace(",", "").split()[:3]:
        return f"{description[0].upper()}{description[1:]}."
    is_builtin = name in results.display_labels.default_labels.get("method", {})
    return f"{capitalise_first(title) if is_builtin else title}: {description}."

"""Validation of the values in an estimates file."""

from collections.abc import Mapping
from typing import Any

import numpy as np
lazy from scipy.stats import rankdata

from simstat.core.cell import MAX_CELLS, Array
from simstat.core.errors import suggest_names
from simstat.inference.estimates import FIELDS
from simstat.studies.custom.estimates.long_format import LongForm, combine_codes, split_by_code

MAX_SERIES = 20_000  # methods × estimands
# Two sequences with this many distinct values agree by chance with a probability below 1e-10.
_MIN_DISTINCT_RESULTS = 10
_FIELD_DESCRIPTIONS = {
    "se": "standard error",
    "df": "degrees of freedom",
    "lower": "lower confidence limit",
    "upper": "upper confidence limit",
    "p": "p-value",
}


def validate_long_form(long_form: LongForm, spec: Mapping[str, Any]) -> None:
    """Raise `SettingsError` for the first invalid or ambiguous value in `long_form`."""
    _validate_inferred_columns(long_form, spec["null_value"])
    _validate_ranges(long_form)
    _validate_method_spelling(long_form)
    _validate_design(long_form, spec["paired"])
    if len(long_form.table.files) > 1:
        _validate_independent_files(long_form)


def _validate_design(long_form: LongForm, needs_pairing: bool) -> None:
    create_error = long_form.table.create_error
    if (cell_count := int(long_form.cell_codes.max()) + 1) > MAX_CELLS:
        raise create_error(
            ("factors",), f"they make {cell_count:,} cells; the limit is {MAX_CELLS:,}."
        )
    if (series_count := len(long_form.methods) * len(long_form.estimands)) > MAX_SERIES:
        raise create_error(
            ("columns",), f"methods × estimands is {series_count:,}; the limit is {MAX_SERIES:,}."
        )
    if long_form.ids is None and needs_pairing:
        message = "a `reference` needs `replication`, the column of the data sets' ids."
        raise create_error(("columns",), message)
    if isinstance(long_form.truth, dict):
        for name in sorted(long_form.truth.keys() - set(long_form.estimands)):
            hint = (
                suggest_names(name, filter(None, long_form.estimands)) or "Name `columns.estimand`."
            )
            raise create_error(("truth", name), f"it has no such estimand. {hint}")


def _validate_independent_files(long_form: LongForm) -> None:
    """Raise an error if a series starts with the same results in two files, whatever their ids.

    This detects a partial copy of a file, and jobs that used the same seed.
    """
    table, fields = long_form.table, long_form.fields
    results = np.array([fields[key] for key in FIELDS if key in fields]).T
    file_codes = table.file_codes[long_form.file_rows]
    part_codes = combine_codes([long_form.series_codes, file_codes])
    file_code_by_prefix: dict[tuple[int, bytes], int] = {}
    for entries in split_by_code(np.lexsort((long_form.id_codes, part_codes)), part_codes):
        prefix: list[bytes] = []
        distinct_results: set[bytes] = set()
        for entry in entries:
            prefix.append(results[entry].tobytes())
            distinct_results.add(prefix[-1])
            if len(distinct_results) == _MIN_DISTINCT_RESULTS:
                break
        else:
            continue
        key = long_form.series_codes[entry], b"".join(prefix)
        if (code := file_code_by_prefix.setdefault(key, file_codes[entry])) != file_codes[entry]:
            raise table.create_error(
                ("data", "file"),
                f"{table.file_names[code]} and {table.file_names[file_codes[entry]]} have the same "
                f"results for '{long_form.methods[long_form.method_codes[entry]]}', which would be "
                "counted twice. Remove the file that is a copy, or give each job its own seed.",
            )


def _validate_ranges(long_form: LongForm) -> None:
    hint = "Check `columns` and `factors`; a code for a missing value goes in `na_values`."
    for key in (key for key in ("se", "df", "p") if key in long_form.fields):
        values = long_form.fields[key]
        if (is_invalid := (values < 0) | (values > (1 if key == "p" else np.inf))).any():
            entry = int(is_invalid.argmax())
            raise long_form.create_entry_error(
                entry, key, f"{values[entry]:g} cannot be a value of {key}. {hint}"
            )
    lower, upper = (long_form.fields.get(key, np.array(np.nan)) for key in ("lower", "upper"))
    if (is_invalid := lower > upper).any():
        entry, count = int(is_invalid.argmax()), int(is_invalid.sum())
        count_suffix = f", as in {count - 1:,} more rows" if count > 1 else ""
        message = (
            f"the lower limit {lower[entry]:g} is above the upper limit "
            f"{upper[entry]:g}{count_suffix}."
        )
        fix = "Correct the file, or swap `lower` and `upper` under `columns`."
        raise long_form.create_entry_error(entry, "lower", f"{message} {fix}")


def _validate_method_spelling(long_form: LongForm) -> None:
    """Raise an error if two method names are case variants of one method.

    Distinct methods, such as t and T, are run on the same data sets. Variants, such as
    Cox and cox, occur in the same cell on disjoint data sets.
    """
    if long_form.ids is None or not isinstance(name := long_form.mapping.spec.get("method"), str):
        return
    key_path = ("columns", "method")
    column = long_form.read_label_column(name, "method", key_path)
    for variants in column.iter_spelling_variants():
        data_set = combine_codes(
            [long_form.cell_codes, long_form.estimand_codes, long_form.id_codes]
        )
        variant_masks = [column.values == code for code in variants]
        common_cell_count = np.intersect1d(
            *(long_form.cell_codes[mask] for mask in variant_masks)
        ).size
        if (
            common_cell_count
            and not np.intersect1d(*(data_set[mask] for mask in variant_masks)).size
        ):
            raise long_form.table.create_spelling_error(
                key_path, column, variants, "Spell them alike."
            )


def _validate_inferred_columns(long_form: LongForm, null_value: float) -> None:
    """Raise an error if the values of an inferred column are implausible as results.

    A design can have a setting named p, df or upper, so the name is not sufficient.
    """
    series_codes = long_form.series_codes
    uses_standard_names = "estimate" in long_form.mapping.inferred_columns
    # No setting of a design has one of broom's names.
    for key in (
        k for k in FIELDS[1:] if long_form.mapping.inferred_columns.get(k, "").casefold() == k
    ):
        if key == "p" and "estimate" in long_form.fields:
            is_plausible = _is_plausible_p_value(long_form.fields, series_codes, null_value)
        elif key in ("lower", "upper"):  # a one-sided interval has one constant limit
            limits = (
                long_form.fields[limit] for limit in ("lower", "upper") if limit in long_form.fields
            )
            is_plausible = any(_is_varying(values, series_codes) for values in limits)
        else:  # a known SE is constant, and degrees of freedom usually are
            is_plausible = _is_varying(long_form.fields[key], series_codes) or (
                uses_standard_names and key in ("se", "df")
            )
        if not is_plausible:
            name = long_form.mapping.inferred_columns[key]
            raise long_form.table.create_error(
                ("columns",),
                f"what is the column '{name}'? If it holds each replication's "
                f"{_FIELD_DESCRIPTIONS[key]}, add `{key}: {name}` to `columns`. If it is a "
                f"setting of the design, list it in `factors`, "
                f"or leave it out with `{key}: null`.",
            )


def _is_varying(values: Array, series_codes: Array) -> bool:
    """Return whether `values` vary within some series, or are all NaN."""
    is_present = ~np.isnan(values)
    minima = np.full(series_codes.max() + 1, np.inf)
    np.minimum.at(minima, series_codes[is_present], values[is_present])
    return not is_present.any() or bool(
        (values[is_present] > minima[series_codes[is_present]]).any()
    )


def _is_plausible_p_value(
    fields: Mapping[str, Array], series_codes: Array, null_value: float
) -> bool:
    """Return whether p is rank-correlated with the estimate or its distance from a null."""
    p, estimate = fields["p"], fields["estimate"]
    is_finite = np.isfinite(p) & np.isfinite(estimate)
    if not is_finite.any():
        return True
    se = fields.get("se", np.ones(len(p)))
    se = np.where(se > 0, se, 1.0)
    for code in np.argsort(-np.bincount(series_codes[is_finite]), kind="stable")[:20]:
        rows = np.flatnonzero(is_finite & (series_codes == code))[:2000]
        if len(np.unique(p[rows])) > 1:
            distances = [
                np.abs(estimate[rows] - centre)
                for centre in (null_value, estimate[rows[p[rows].argmax()]])
            ]
            ranks = rankdata(
                [p[rows], *([estimate[rows] - null_value, *distances] / se[rows])], axis=1
            )
            with np.errstate(all="ignore"):
                max_correlation = np.nan_to_num(np.abs(np.corrcoef(ranks)[0, 1:])).max()
            if max_correlation > min(0.95, max(0.5, 4 / np.sqrt(len(rows)))):
                return True
    return False

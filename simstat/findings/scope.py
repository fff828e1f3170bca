"""The scope of a sentence: the rows that it covers and excludes, and their description.

Every count, quantifier, location and caveat in a finding comes from `Scope.describe`.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from simstat.findings import phrases
from simstat.findings.section import Finding, Role
from simstat.study_results import design_text
from simstat.study_results.model import StudyResults
from simstat.study_results.row_groups import (
    align_rows,
    compute_group_ids,
    drop_duplicate_rows,
    find_region,
    has_match,
    split_groups,
)

MIN_REPLICATIONS = 10  # with fewer, an MCSE is too imprecise to support a claim
MATERIAL_FAILURE_RATE = 0.05  # above this, the successful replications may be a biased sample
_EXCLUSION_PHRASES = {
    "failed": "there is no estimate",
    "infinite": "the mean is infinite",
    "unstable": "the estimate is unstable",
    "few": "too few replications gave a value",
    "survivors": "the method failed more often than the others",
    "wrong size": "the test rejects a true null too often",
    "fdr": "the method makes too many false discoveries",
    "fwer": "the method makes a false discovery too often",
    "undercoverage": "the method can undercover",
    "target": "the estimator has another target",
    "exact": "a fit is exact",
    "theory": "theory gives the ranking",
    "no theory": "an exact value is lacking",
    "no bound": "no Cramér–Rao bound is computed",
    "constant": "no fit beats a constant",
}


def compute_failure_rates(rows: pd.DataFrame) -> pd.Series:
    """Return the fraction of each row's replications that produced no value."""
    return (rows["failures"] / (rows["failures"] + rows["replications"])).fillna(0)


@dataclass(frozen=True, eq=False)
class Scope:
    """Rows of one measure, which identify the methods, settings, estimands and scenarios."""

    results: StudyResults
    measure: str
    rows: pd.DataFrame  # the covered rows, indexed as in their CSV file
    population: pd.DataFrame  # all rows that a count or "all" refers to
    excluded: Mapping[str, pd.DataFrame] = field(default_factory=dict)  # by reason
    alias: str = ""  # the measure's name in these rows, such as "size"
    qualifier: str = "{}"  # a template for the population's noun, such as "null {}"
    ignored: Sequence[str] = ()  # columns that the sentence ranges over, such as a tuned setting
    table: str = ""  # as in `Finding`
    max_region_factors: int = 2  # in a location; with more, it gives a count

    @classmethod
    def create(
        cls,
        results: StudyResults,
        measure: str,
        rows: pd.DataFrame | None = None,
        *,
        min_replications: int = MIN_REPLICATIONS,
        **attributes: object,
    ) -> Scope:
        """Return the scope of `rows`, by default all of `measure`, excluding unusable ones."""
        all_rows = results.select_rows(measure)
        rows = all_rows if rows is None else rows
        if "population" not in attributes:
            attributes["population"] = pd.concat([all_rows, rows[rows["measure"] != measure]])
        if "response" in results.facts:  # the fit to a user's table is not an average
            min_replications = 1
        scope = cls(results, measure, rows, **attributes)  # type: ignore[arg-type]
        for reason, mask in {
            "unstable": rows["verdict"] == "unstable",
            "failed": rows["estimate"].isna(),
            "infinite": np.isinf(rows["estimate"]),
            "few": rows["replications"] < min_replications,
        }.items():
            scope = scope.exclude_rows(rows[mask], reason)
        return scope

    @property
    def group_columns(self) -> list[str]:
        """The columns that identify a scenario and an estimand."""
        is_across = self.results.get_measure(self.measure).is_across_estimands
        columns = self.results.swept_factors if is_across else self.results.group_columns
        return [name for name in columns if name not in self.ignored and name in self.population]

    @property
    def method_columns(self) -> list[str]:
        columns = self.results.method_columns
        return [name for name in columns if name not in self.ignored and name in self.population]

    def get_excluded_rows(self, reason: str) -> pd.DataFrame:
        return self.excluded.get(reason, self.rows[:0])

    def exclude_rows(self, rows: pd.DataFrame, reason: str) -> Scope:
        """Move those of `rows` that are covered to the rows excluded for `reason`."""
        if not (mask := self.rows.index.isin(rows.index)).any():
            return self
        excluded_rows = pd.concat([self.get_excluded_rows(reason), self.rows[mask]])
        excluded = {**self.excluded, reason: excluded_rows}
        return replace(self, rows=self.rows[~mask], excluded=excluded)

    def exclude_groups(self, rows: pd.DataFrame, reason: str) -> Scope:
        """Exclude every method's rows in the groups of `rows`, for `reason` alone."""
        columns = self.results.group_columns
        all_rows = pd.concat([self.rows, *self.excluded.values()]).sort_index()
        if not (mask := has_match(all_rows, rows, columns)).any():
            return self
        scope = self.select_matching(all_rows[~mask], columns)
        return replace(scope, excluded={**scope.excluded, reason: all_rows[mask]})

    def select_matching(self, rows: pd.DataFrame, columns: Sequence[str]) -> Scope:
        """Return the covered and excluded rows that equal one of `rows` in `columns`."""

        def select(frame: pd.DataFrame) -> pd.DataFrame:
            return frame[has_match(frame, rows, columns)]

        excluded = {reason: select(frame) for reason, frame in self.excluded.items()}
        return replace(self, rows=select(self.rows), excluded=excluded)

    def split_by(self, columns: Sequence[str], max_count: int | None = None) -> list[Scope]:
        """Return a scope for each of the first `max_count` covered combinations of `columns`."""
        groups = split_groups(self.rows, columns)[:max_count]
        return [self.select_matching(rows[:1], columns) for rows in groups]

    def merge_by_location(self) -> Iterator[tuple[ScopeText, Scope]]:
        """Yield the words and the scope of each set of methods that cover the same groups."""

        def list_groups(method: Scope) -> tuple[frozenset[int], str]:
            # Equal groups have different counts if a scenario is excluded for one method.
            return frozenset(group_ids[method.rows.index]), method.describe().location

        group_ids = compute_group_ids(self.rows, self.group_columns)
        for _, methods in self.merge_methods(list_groups):
            yield methods.describe(), methods

    def split_methods(self) -> list[Scope]:
        return self.split_by(self.method_columns)

    def merge_methods[Key: Hashable](
        self, compute_key: Callable[[Scope], Key]
    ) -> Iterator[tuple[Key, Scope]]:
        """Yield each key with the methods that have it, so that it holds for each alone."""
        rows_by_key: dict[Key, list[pd.DataFrame]] = {}
        for method in self.split_methods():
            rows_by_key.setdefault(compute_key(method), []).append(method.rows[:1])
        for key, rows in rows_by_key.items():
            yield key, self.select_matching(pd.concat(rows), self.method_columns)

    def find_robust_rows(self, rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the `rows` that have a usable robust counterpart, and the counterparts."""
        results = self.results
        measures = map(results.get_measure, rows["measure"].unique())
        names = {
            m.name: m.robust.name for m in measures if m.robust and m.robust.better == m.better
        }
        usable = Scope.create(results, "", results.select_rows(*names.values())).rows
        keys = rows.assign(measure=rows["measure"].map(names))
        matched, counterparts = align_rows(keys, usable, [*results.key_columns, "measure"])
        return rows.loc[matched.index], counterparts

    def substitute_robust_rows(self, group_columns: Sequence[str]) -> Scope:
        """Use the robust measure in each group with an unstable row, if all its rows have one."""
        if (unstable := self.get_excluded_rows("unstable")).empty:
            return self
        affected = pd.concat([self.rows[has_match(self.rows, unstable, group_columns)], unstable])
        means, medians = self.find_robust_rows(affected)
        is_complete = ~has_match(means, affected.drop(means.index), group_columns)
        replaced = means.index[is_complete]
        rows = pd.concat([self.rows.drop(replaced, errors="ignore"), medians[is_complete]])
        excluded = {**self.excluded, "unstable": unstable.drop(replaced, errors="ignore")}
        return replace(self, rows=rows.sort_index(), excluded=excluded)

    def narrow_to(self, rows: pd.DataFrame) -> Scope:
        """Return the scope of a sentence that is only about `rows`, and so excludes nothing."""
        return replace(self, rows=rows, excluded={})

    def describe(self, rows: pd.DataFrame | None = None) -> ScopeText:
        """Return the words for `rows`, by default all covered rows."""
        return ScopeText(self, self.rows if rows is None else rows)

    def state(
        self,
        clause: str,
        rows: pd.DataFrame | None = None,
        *,
        quoted: pd.DataFrame | None = None,
        role: Role = "answer",
    ) -> Finding:
        """Return `clause`, which holds for `rows`, as a sentence with the scope's caveats.

        `quoted` are the rows whose values it quotes, by default `rows`.
        """
        rows = self.rows if rows is None else rows
        quoted = rows if quoted is None else quoted
        caveats = [*self.describe(quoted).iter_losses(), *self.describe(rows).iter_exclusions()]
        text = f"{clause} ({'; '.join(caveats)})." if caveats else f"{clause}."
        indices = tuple(sorted({*map(int, rows.index), *map(int, quoted.index)}))
        return Finding(phrases.capitalise_sentence(self.results, text), role, indices, self.table)


@dataclass(frozen=True, eq=False)
class ScopeText:
    """The words for some `rows` of `scope`. Locations start with a space."""

    scope: Scope
    rows: pd.DataFrame

    @cached_property
    def method_names(self) -> list[str]:
        return phrases.list_method_names(self.scope.results, self.rows, self.scope.ignored)

    @property
    def methods(self) -> str:
        return design_text.join_items(self.method_names, max_items=4)

    def inflect(self, singular: str, plural: str) -> str:
        """Return `singular` or `plural`, to agree with `methods`."""
        return plural if self.method_names[1:] else singular

    @property
    def _is_robust(self) -> pd.Series:
        measures = self.rows.get("measure", pd.Series("", self.rows.index))
        return measures.str.startswith("median_") & (measures != self.scope.measure)

    @property
    def measure(self) -> str:
        """The measure's name, the robust measure's, or both if the rows mix them."""
        scope, robust_rows = self.scope, self.rows[self._is_robust]
        name = scope.alias or phrases.format_measure(scope.results, scope.measure)
        if robust_rows.empty:
            return name
        robust_name = phrases.format_measure(scope.results, robust_rows["measure"].iloc[0])
        return robust_name if self._is_robust.all() else f"{name} or {robust_name}"

    @property
    def quantity(self) -> str:
        """The measure and the methods: "the bias of f", "the mean of x for f"."""
        return f"the {self.measure} {'for' if ' of ' in self.measure else 'of'} {self.methods}"

    def format_values(self, *values: float) -> list[str]:
        return phrases.format_values(self.scope.results, self.scope.measure, values)

    @property
    def values(self) -> str:
        """The range of the estimates, or one number if they match."""
        extremes = self.rows["estimate"].min(), self.rows["estimate"].max()
        return phrases.join_range(*(self.format_values(value)[0] for value in extremes))

    @cached_property
    def _groups(self) -> tuple[int, pd.DataFrame, pd.DataFrame]:
        """The number of covered groups, the groups in which the methods ran, and all groups."""
        population, columns = self.scope.population, self.scope.group_columns
        method_rows = population[has_match(population, self.rows, self.scope.method_columns)]
        frames = (self.rows, method_rows, population)
        covered, method_row_groups, all_groups = (drop_duplicate_rows(f, columns) for f in frames)
        return len(covered), method_row_groups, all_groups

    @cached_property
    def location(self) -> str:
        """Where the rows are: " at n ≤ 20", " in all 6 scenarios", " in 4 of 5 scenarios"."""
        count, method_row_groups, all_groups = self._groups
        results, columns = self.scope.results, self.scope.group_columns
        if count == 1:
            return design_text.describe_row(results, self.rows.iloc[0], columns)
        has_estimands = "estimand" in columns and self.rows["estimand"].notna().any()
        noun = self.scope.qualifier.format("cases" if has_estimands else "scenarios")
        everywhere = f" in {'both' if count == 2 else f'all {count:,}'} {noun}"
        if count == len(all_groups):
            return everywhere
        for groups in (all_groups, method_row_groups):
            if region := find_region(self.rows, groups, columns, self.scope.max_region_factors):
                return design_text.describe_region(results, region)
        if count == len(method_row_groups):
            return f"{everywhere} in which {self.inflect('it', 'they')} ran"
        return f" in {count:,} of {len(method_row_groups):,} {noun}{self._format_onset()}"

    def _format_onset(self) -> str:
        """Return a suffix if the only factor is numeric, and its first levels are not covered."""
        columns, results = self.scope.group_columns, self.scope.results
        levels = self.scope.population[columns[0]]
        if (
            columns[1:]
            or not is_numeric_dtype(levels)
            or levels.min() == self.rows[columns[0]].min()
        ):
            return ""
        onset = design_text.format_alternatives(results, columns[0], [self.rows[columns[0]].min()])
        return f", starting at {onset}"

    @property
    def restriction(self) -> str:
        """The location, or "" if the rows are in every group of the population."""
        count, _, all_groups = self._groups
        return "" if count == len(all_groups) else self.location

    @property
    def subject(self) -> str:
        """The methods and their location."""
        return self.methods + self.location

    def iter_losses(self) -> Iterator[str]:
        """Yield a caveat on the row that lost the most replications, if they are many."""
        if "failures" not in self.rows or self.rows.empty:
            return
        rates = compute_failure_rates(self.rows)
        if rates.max() > MATERIAL_FAILURE_RATE:
            rows = self.rows.iloc[[int(rates.argmax())]]
            count, failure_count = (
                int(rows[name].iloc[0]) for name in ("replications", "failures")
            )
            suffix = f" for {self.scope.describe(rows).subject}" if len(self.rows) > 1 else ""
            yield f"from only {count:,} of {count + failure_count:,} replications{suffix}"

    def iter_exclusions(self) -> Iterator[str]:
        """Yield caveats on the rows that the scope replaced or excluded."""
        scope = self.scope
        if len(robust_rows := scope.rows[scope.describe()._is_robust]):
            is_complete = len(self.rows) and self._is_robust.all()
            where = "" if is_complete else scope.describe(robust_rows).location
            yield f"medians are used{where} because a mean is unstable"
        all_rows = pd.concat([scope.rows, *scope.excluded.values()])
        names = phrases.list_method_names(scope.results, all_rows, scope.ignored)
        for reason, rows in scope.excluded.items():
            if len(rows):
                text = scope.describe(rows)
                is_all = text.method_names == names and text.restriction
                is_regular = len(rows) == text._groups[0] * len(
                    drop_duplicate_rows(rows, scope.results.method_columns)
                )
                if not is_regular:
                    subject = f"{len(rows):,} results of {text.methods}"
                else:
                    levels = replace(scope, ignored=()).describe(rows).methods
                    is_complete = is_all and levels == text.methods
                    subject = ("results" if is_complete else levels) + text.restriction
                yield f"leaving out {subject}, where {_EXCLUSION_PHRASES[reason]}"

"""An audit of a study's entries in findings.json against its CSV files. It imports no simstat.

It checks each sentence's numbers, and its scope: the methods, counts, locations and extremes.
A method must be labelled by its name in upper case, so that the audit can find it in a text.
"""

import io
import re

import numpy as np
import pandas as pd

_SUPERSCRIPTS = str.maketrans("⁻⁰¹²³⁴⁵⁶⁷⁸⁹−", "-0123456789-")
_POWER = "[⁻⁰¹²³⁴⁵⁶⁷⁸⁹]+"
NUMBER = rf"−?(?:(?:\d+(?:\.\d+)? × )?10{_POWER}|\d+(?:,\d\d\d)*(?:\.\d+)?)"
_COUNT = (
    r" in (?:(both)|all ([\d,]+)|([\d,]+) of ([\d,]+)) (null )?(?:scenarios|cases)"
    r"( where the null| on the)?"
)
_CAVEATS = r" \(((?:from only|leaving out|medians are).*)\)\.$"
_SYMBOLS = {
    "lambda": "λ",
    "gamma": "γ",
    "tau": "τ",
    "condition": "κ",
    "noise_sd": "noise SD",
    "sd": "SD",
    "estimand": "time",  # the `estimand_axis` of the audited studies
}
_TEMPLATES = {
    "degree": "degree {}",
    "design": "on the {} design",
    "distribution": "on {} data",
    "estimand": "for (?:estimand )?{}",
    "folds": "{} folds",
    "matrix": "on {} matrices",
    "scenario": "in scenario {}",
    "precision": "in {} precision",
    "prior": "under the {} prior",
}
_LEVEL_LABELS = {"float32": "single", "float64": "double", "student_t": "Student t"}
_SPECIAL_LEVELS = {
    "loo": "leave-one-out",
    "map": "the implied λ",
    "none": "uncorrected",
    "jackknife": "jackknifed",
}
# Text whose numbers are constants, or come from the config.
_CONSTANT_TEXT = (
    r"“.*”|95% interval|CV error ± 1\.96 SE|\b3 correct digits|exactly 0|about 0|like 1/"
    r"|theory its bias is [^.]*[σθλ].*|(?:reaches|stays below|stays above|crosses|it is) \S+ with"
    r"|(?:stays (?:below|above)|changes too little) .*|crosses \S+|, not 5%|at 9?5%"
)
_ROBUST_MEASURES = {"bias": "median_error", "inflation": "median_inflation"}
_TARGETS = {"coverage": 0.95, "rejection_rate": 0.05, "inflation": 1.0, "fdr": 0.05, "fwer": 0.05}


def parse_number(text):
    """Return the value of `text`, and half a unit of its last digit."""
    mantissa, exponent = re.fullmatch(rf"(.*?)(?:(?: × )?10({_POWER}))?", text).groups()
    scale = 10.0 ** int(exponent.translate(_SUPERSCRIPTS)) if exponent else 1.0
    mantissa = {"": "1.0", "−": "-1.0"}.get(mantissa, mantissa.replace(",", "").replace("−", "-"))
    return float(mantissa) * scale, 0.5001 * 10.0 ** -len(mantissa.partition(".")[2]) * scale


def is_rounding_of(text, values):
    """Return whether the number `text` is one of `values`, rounded, or as a percentage."""
    value, tolerance = parse_number(text.removesuffix("%"))
    values = np.asarray(values, float)
    return bool((np.abs(np.append(values, 100 * values) - value) <= tolerance).any())


def list_numbers(text):
    return re.findall(rf"(?<![\w.]){NUMBER}", text)


class Audit:
    """`files` maps each `table` of `entries` to its contents. The main table is study.csv."""

    def __init__(self, entries, files):
        self.entries = entries
        self.criteria = {}  # the study's `measures`, as in its config
        self.tables = {name: pd.read_csv(io.BytesIO(content)) for name, content in files.items()}

    def run(self):
        for entry in (entry for entry in self.entries if entry["rows"]):
            try:
                SentenceAudit(entry, self.tables, self.criteria).run()
            except AssertionError as error:
                raise AssertionError(f"{entry['text']}\n{error}") from error


class SentenceAudit:
    def __init__(self, entry, tables, criteria):
        self.criteria = criteria
        self.text, self.table = entry["text"], tables[entry["table"]]
        self.rows, self.main_table = self.table.loc[entry["rows"]], tables["study.csv"]
        self.constant_errors = tables.get("study.constant_fit.csv")
        match = re.search(_CAVEATS, self.text)
        self.clause = self.text[: match.start()] if match else self.text[:-1]
        self.caveats = match[1] if match else ""
        labels = [*self.main_table.columns[: self.main_table.columns.get_loc("measure")]]
        self.labels = [name for name in labels if name in self.table]
        # A setting of a method is in the names of the compared methods, or some method lacks it.
        names = " ".join(tables.get("study.rankings.csv", {}).get("reference", []))
        is_absent = self.main_table[labels].isna().groupby(self.main_table["method"]).all().any()
        self.method_columns = [
            name
            for name in self.labels
            if name in ("method", "correction")
            or re.search(rf"\b{name} = ", names)
            or (is_absent[name] and name != "estimand")
        ]
        self.group_columns = [c for c in self.labels if c not in self.method_columns]

    def run(self):
        derived_values = []
        checks = {
            r"is (?:above|below) its (?:bound|target) of": self.check_violation,
            r"is within its bounds? of": self.check_compliance,
            r"No departure from the target of": self.check_target_conformity,
            r"misses its .* by less": self.list_limits,
            r"most often picks": self.check_choice,
            r"in at least half of the data sets": self.check_choice_range,
            r"had failures| failed(?! more|;|$)": self.check_failures,
            r"largest MCSE": self.check_largest_mcse,
            r"^Of .* results|^No replication failed": self.check_failure_total,
            r"Cross-validation can": self.check_estimation_error,
            r"(?:has|have) (?:a lower|a higher|the lowest|the highest)": self.check_winners,
            r"beats a constant": self.check_constant_fit,
            r"has its lowest": self.check_optimum,
            r"(?:shrinks|grows) like": self.check_power_law,
            r"keeps? at least": self.check_accuracy,
            r"runs from": self.check_extremes,
            r"is too (?:low|high) on average(?!.*theory)|is biased|undercovers|covers more"
            r"|rejects a true null (?!.*inflates)|exaggerates|shrinks the|misjudges|reports too"
            r"|makes (too many|a) false|where the \w+ is unstable": self.check_departure,
            r"is detected for .* allowing|unbiased|is unstable|in theory its|, use |fits? exactly"
            r"|No clear difference|None of .* clearly|to within rounding|made up of"
            r"|true predictors": self.check_coverage,
        }
        for pattern, check in checks.items():
            if re.search(pattern, self.clause):
                derived_values = check() or []
                break
        self.check_methods()
        self.check_caveats()
        self.check_numbers(derived_values)

    # Locations and counts

    def select_located(self, frame, text):
        """Return the rows of `frame` that satisfy every condition in `text`."""
        for column in (name for name in self.labels if name != "method"):
            mask = self._match_condition(frame[column], column, text)
            frame = frame if mask is None else frame[mask]
        return frame

    def _match_condition(self, levels, column, text):
        symbol = rf"(?<![\w/]){_SYMBOLS.get(column, column)}"
        values = pd.to_numeric(levels, errors="coerce")
        if match := re.search(
            rf"{symbol} (?:≥ ({NUMBER})|≤ ({NUMBER})|from ({NUMBER}) to ({NUMBER}))", text
        ):
            low, high = (match[i] or match[i + 2] for i in (1, 2))
            low, high = (parse_number(end)[0] if end else np.nan for end in (low, high))
            return (
                ~(values < low - 1e-3 * abs(low))
                & ~(values > high + 1e-3 * abs(high))
                & values.notna()
            )
        all_levels = self.main_table[column].dropna().unique()
        words = {v: _LEVEL_LABELS.get(v, v) for v in all_levels if isinstance(v, str)}
        item = "|".join([NUMBER, *(re.escape(word) + r"\b" for word in words.values())])
        items = rf"((?:{item})(?:(?:, | or | and )(?:{item})(?! [=≤≥]))*)"
        pattern = f"{symbol} = {items}|" + _TEMPLATES.get(column, "$^{}").format(items)
        match = re.search(pattern, text, re.IGNORECASE)
        listed = (match[1] or match[2]) if match else ""
        named = [v for v, word in words.items() if re.search(rf"\b{word}\b", listed, re.IGNORECASE)]
        named += [v for v in words if v in _SPECIAL_LEVELS and _SPECIAL_LEVELS[v] in text]
        if not (listed or named):
            return None
        mask = levels.isin(named)
        for number in list_numbers(listed):
            mask |= np.isclose(values, parse_number(number)[0], rtol=5e-3, atol=0)
        return mask

    def list_keys(self, frame, columns=None):
        columns = self.group_columns if columns is None else columns
        return [tuple(map(str, row)) for row in frame[columns].to_numpy(object)]

    def select_peers(self, rows, columns=None):
        """Return all rows of the measure of `rows` that match one of them in `columns`."""
        columns = self.method_columns if columns is None else columns
        frame, keys = self.table, set(self.list_keys(rows, columns))
        frame = frame[frame["measure"] == rows["measure"].iloc[0]] if "measure" in frame else frame
        return frame.loc[[key in keys for key in self.list_keys(frame, columns)]]

    def split_rows(self, rows, columns):
        return [group for _, group in rows.groupby(columns, dropna=False)] if columns else [rows]

    def check_location(self, rows, text):
        """Check that `text` describes the groups of `rows`, for each method alone."""
        for method_rows in self.split_rows(rows, self.method_columns):
            peers, covered = self.select_peers(method_rows), set(self.list_keys(method_rows))
            all_groups = set(self.list_keys(peers))
            if match := re.search(_COUNT, text):
                both, all_count, count, total, is_null, is_subset = match.groups()
                count = 2 if both else int((all_count or count).replace(",", ""))
                total = int(total.replace(",", "")) if total else count
                assert count == len(covered), f"the rows cover {len(covered)} groups"
                is_rate = is_null or is_subset
                expected = len(all_groups)
                assert total <= expected if is_rate else total == expected, f"of {expected} groups"
                continue
            located = set(self.list_keys(self.select_located(peers, text)))
            is_rate = "measure" in rows and rows["measure"].iloc[0] == "rejection_rate"
            is_exact = located == covered or is_rate or "leaving out" in self.caveats
            assert covered <= located and is_exact, f"the text describes {located}, not {covered}"

    def select_one(self, frame, text):
        located = self.select_located(frame, text)
        names = [name for name in frame["method"].unique() if self.is_named(name, text)]
        located = located[located["method"].isin(names)] if names else located
        assert len(located) == 1, f"'{text}' describes {len(located)} rows"
        return located.iloc[0]

    def is_named(self, method, text):
        return re.search(rf"\b{method.upper()}\b", text)

    def select_named(self, rows, text):
        rows = rows.loc[[bool(self.is_named(name, text)) for name in rows["method"]]]
        settings = " ".join(re.findall(r"[A-Z] \((.*?)\)(?= |$|,)", text))
        return self.select_located(rows, settings) if rows["method"].nunique() == 1 else rows

    # Checks of every sentence

    def check_methods(self):
        named = {m for m in self.main_table["method"].unique() if self.is_named(m, self.clause)}
        assert named <= set(self.rows["method"]), f"the rows lack one of {named}"

    def check_caveats(self):
        if match := re.search(
            r"from only ([\d,]+) of ([\d,]+) replications( for [^;]*)?", self.caveats
        ):
            count, total = (int(match[i].replace(",", "")) for i in (1, 2))
            where = match[3] or self.clause.rpartition("at worst")[2]
            rows = (
                self.select_located(self.rows, where)
                if match[3] or "at worst" in self.clause
                else self.rows
            )
            is_match = (rows["replications"] == count) & (rows["failures"] == total - count)
            assert is_match.any(), "no such row lost these replications"
        if match := re.search(
            r"leaving out (?!\d)([^;]*), where the estimate is unstable", self.caveats
        ):
            unstable = self.main_table[self.main_table["verdict"] == "unstable"]
            assert len(unstable) and (
                "(" in match[1] or len(self.select_located(unstable, match[1]))
            )

    def check_numbers(self, derived_values):
        text = re.sub(f"{_CONSTANT_TEXT}|{_COUNT}", "", self.clause)
        values = self.rows.apply(pd.to_numeric, errors="coerce").to_numpy(float).ravel()
        values = [*values, *derived_values]
        if "reaches" in self.clause:  # a whole level is rounded to the side that suffices
            values += [*np.ceil(values), *np.floor(values)]
        if "odds" in text:
            values += [*np.exp(self.rows["estimate"])]
        if "made up of" in text:
            values += self._compute_component_shares()
        if "washes out" in text:
            values += [a / b for a in self.rows["estimate"] for b in self.rows["estimate"]]
        if "rests on" in text:
            values += [*(self.rows["replications"] + self.rows["failures"])]
        if "disagree" in text:
            values.append((self.table["verdict"] == "disagrees").sum())
        for number in list_numbers(re.sub(r"\d+ more", "", text)):
            assert is_rounding_of(number, values), f"{number} is not in the rows"

    def _compute_component_shares(self):
        parts = self.rows[self.rows["measure"] != "test_error"]
        groups = self.split_rows(
            parts.assign(estimate=parts["estimate"].clip(lower=0)), self.labels
        )
        return [share for rows in groups for share in rows["estimate"] / rows["estimate"].sum()]

    # Checks by type of sentence. Each returns the values that it derives from the rows.

    def check_coverage(self, target=None):
        rows = self.rows[self.rows["measure"] == self.rows["measure"].iloc[0]]
        if not re.search("used .* because", self.caveats) and "best settings" not in self.clause:
            self.check_location(rows, re.sub(r"[A-Z] \(.*?\)", "", self.clause))
        target = _TARGETS.get(rows["measure"].iloc[0], 0.0) if target is None else target
        if match := re.search(rf"lies between ({NUMBER})%? and ({NUMBER})", self.clause):
            low, high = rows["low"].min(), rows["high"].max()
            assert is_rounding_of(match[1], [low, min(low, target)])
            assert is_rounding_of(match[2], [high, max(high, target)])
        return [target]

    def check_departure(self):
        head, separator, tail = re.split(r"(; at worst|: |, where the|$)", self.clause, maxsplit=1)
        measure = self.rows["measure"].iloc[0]
        measure = {robust: mean for mean, robust in _ROBUST_MEASURES.items()}.get(measure, measure)
        target = _TARGETS.get(measure, 0.0)
        assert len(self.split_rows(self.rows, self.method_columns)) == 1
        peers = self.select_peers(self.rows.assign(measure=measure))
        unstable = peers[peers["verdict"] == "unstable"]
        robust = (
            self.select_peers(unstable.assign(measure=_ROBUST_MEASURES.get(measure)), self.labels)
            if len(unstable)
            else unstable
        )
        robust = robust[(robust["estimate"] - target).abs() > 10 * robust["mcse"]]
        robust = (
            robust[
                [
                    key not in self.list_keys(unstable[unstable["theory"] == target])
                    for key in self.list_keys(robust)
                ]
            ]
            if len(robust)
            else robust
        )
        worst = self.select_one(self.rows, tail if "worst" in separator else head)
        quoted_value = -worst["estimate"] if "% too small" in tail else worst["estimate"]
        assert any(is_rounding_of(number, [quoted_value]) for number in list_numbers(tail))
        side = bool(re.search("high|more often|too often|too many|exaggerates|large", head))
        side -= bool(re.search("too low|undercovers|less often|shrinks|small", head))
        assert side * (worst["estimate"] - target) >= 0
        if measure != "rejection_rate" and "for its spread" not in tail:
            candidates = pd.concat([peers.drop(unstable.index).query("replications >= 10"), robust])
            deviations = candidates["estimate"] - target
            is_one_sided = measure == "coverage"
            largest = (
                side * deviations if is_one_sided or (side and robust.empty) else deviations.abs()
            ).max()
            assert abs(worst["estimate"] - target) >= largest - 1e-12, f"{largest} is worse"
        if "worst" in separator:
            head = re.sub(r"[A-Z] \(.*?\)", "", head)
            covered = self.rows[self.rows["measure"] == measure]
            if "taken together" not in head:
                assert (side * (covered["estimate"] - target) >= 0).all()
            try:
                self.check_location(covered, head)
            except AssertionError:  # the worst row need not be significant
                self.check_location(covered.drop(worst.name, errors="ignore"), head)
        return [target, quoted_value]

    def list_limits(self):
        """Return the target or bounds that the sentence states."""
        pattern = rf"(?:bounds?|target) of ({NUMBER})(%)?(?: and ({NUMBER})%?)?"
        first, percent, second = re.search(pattern, self.clause).groups()
        is_share = percent and self.rows["measure"].iloc[0] != "model_se_error"
        return [
            parse_number(text)[0] / (100 if is_share else 1) for text in (first, second) if text
        ]

    def check_violation(self):
        (limit,), side = self.list_limits(), 1 if "is above its" in self.clause else -1
        head, separator, tail = re.split(r"(; at worst|: )", self.clause, maxsplit=1)
        assert len(self.split_rows(self.rows, self.method_columns)) == 1
        assert (side * (self.rows["estimate"] - limit) > 0).all()
        worst = self.select_one(self.rows, tail if "worst" in separator else head)
        assert is_rounding_of(list_numbers(tail)[-1], [worst["estimate"]])
        if worst["measure"] != "rejection_rate":
            peers = self.select_peers(self.rows).query(
                "verdict != 'unstable' and replications >= 10"
            )
            assert side * worst["estimate"] == (side * peers["estimate"]).max()
        head = re.sub(r"[A-Z] \(.*?\)", "", head)
        is_beyond = self.rows["low"] > limit if side > 0 else self.rows["high"] < limit
        covered = self.rows
        try:
            self.check_location(covered, head)
        except AssertionError:  # the worst row need not be significant
            self.check_location(covered := covered.drop(worst.name), head)
        assert "taken together" in head or len(covered) == 1 or is_beyond[covered.index].all()
        return [limit]

    def check_compliance(self):
        limits, rows = self.list_limits(), self.rows
        criterion = self.criteria[rows["measure"].iloc[0]]
        low, high = criterion.get("at_least", -np.inf), criterion.get("at_most", np.inf)
        assert np.allclose(limits, [limit for limit in (low, high) if np.isfinite(limit)])
        is_within = (rows["low"] >= low) & (rows["high"] <= high)
        clause = re.sub(r"[A-Z] \(.*?\)", "", self.clause)
        head, _, tail = clause.partition(", and undecided")
        if tail:
            self.check_location(rows[is_within], head)
            rows = rows[~is_within]
        else:
            assert (is_within != ("undecided" in head)).all()
        location, _, values = (tail or head).rpartition(" it is ")
        self.check_location(rows, location)
        assert is_rounding_of(list_numbers(values)[0], [rows["estimate"].min()])
        assert is_rounding_of(list_numbers(values)[-1], [rows["estimate"].max()])
        return limits

    def check_target_conformity(self):
        self.check_coverage(*self.list_limits())
        assert self.list_limits() == [self.criteria[self.rows["measure"].iloc[0]]["target"]]
        return self.list_limits()

    def check_failures(self):
        assert self.rows["method"].nunique() == 1, "the failures of several methods are merged"
        peers = self.select_peers(self.rows)
        rates = peers["failures"] / (peers["failures"] + peers["replications"])
        rates = peers["estimate"].where(peers["measure"] == "failure_rate", rates)
        assert set(self.rows.index) == set(peers.index[rates > 0])
        clause = re.sub(r"[A-Z] \(.*?\)|“.*”", "", self.clause)
        self.check_location(self.rows, clause.partition(";")[0])
        if "at worst" in clause:
            worst = self.select_one(
                self.rows, self.clause.partition("at worst")[2].partition("“")[0]
            )
            assert rates[worst.name] == rates.max()
        elif "%" not in clause:
            assert (rates[self.rows.index] == 1).all()
        return [rates.max()]

    def check_failure_total(self):
        assert len(self.rows) == (self.table["measure"] == "failure_rate").sum()
        count = (self.rows["estimate"] * self.rows["replications"]).sum()
        assert bool(count) != self.clause.startswith("No")
        return [count, self.rows["replications"].sum()]

    def check_largest_mcse(self):
        rows = self.rows if "leaving out" in self.caveats else self.select_peers(self.rows, [])
        assert is_rounding_of(list_numbers(self.clause)[-1], [rows["mcse"].max()])

    def check_choice(self):
        for _, row in self.rows.iterrows():
            peers = self.select_peers(self.table.loc[[row.name]], [*self.labels, "setting", "rule"])
            assert row["share"] == peers["share"].max()

    def check_choice_range(self):
        columns = [*self.labels, "setting", "rule"]
        for rows in self.split_rows(self.rows, columns):
            peers, levels = self.select_peers(rows, columns), rows["level"].astype(float)
            is_inside = peers["level"].astype(float).between(levels.min(), levels.max())
            assert peers["share"][is_inside].sum() >= (0.5 - 1e-9) * peers["share"].sum()

    def check_estimation_error(self):
        table = self.table[
            (self.table["verdict"] != "unstable") & (self.table["replications"] >= 10)
        ]

        def select_estimates(measure):
            rows = table[table["measure"] == measure]
            return pd.Series(rows["estimate"].to_numpy(), self.list_keys(rows, self.labels))

        ratios = select_estimates("cv_error") / select_estimates("test_error")
        cited = self.rows["estimate"].max() / self.rows["estimate"].min()
        assert "exact" in self.caveats or not cited < np.maximum(ratios, 1 / ratios).max() - 1e-9
        self.select_one(self.select_peers(self.rows, []), self.clause)

    def check_winners(self):
        sign = -1 if re.search("ha(s|ve) (a higher|the highest)", self.clause) else 1
        estimates = self.rows["theory" if self.clause.startswith("In theory") else "estimate"]
        estimates = estimates.abs() if "absolute bias" in self.clause else estimates
        rows = self.rows.assign(loss=sign * estimates)
        subject, rest = re.split(r" ha(?:s|ve) ", self.clause, maxsplit=1)
        rest = re.sub(r"[A-Z] \(.*?\)", "", rest)
        where = re.split(r", and |; |: |, by |, (?!SNR|SD)[A-Z]", rest)[0]
        leaders, margins = self.select_named(rows, subject), []
        won_count = 0
        for group in self.split_rows(rows, self.group_columns):
            best = group["loss"].min()
            is_won = bool(
                np.isclose(
                    group["loss"][group.index.isin(leaders.index)], best, rtol=1e-6, atol=0
                ).any()
            )
            won_count += is_won
            is_located = not re.search(_COUNT, where) and len(self.select_located(group, where))
            assert is_won or not is_located, "another method is better there"
            second = group["loss"][~np.isclose(group["loss"], best, rtol=1e-6, atol=0)].min()
            margins += [abs(best - second), abs(best / second - 1), abs(best), abs(second)]
        if match := re.search(_COUNT, where):
            assert won_count >= (2 if match[1] else int(match[2] or match[3]))
        return margins

    def check_constant_fit(self):
        measure = self.rows["measure"].iloc[0].removesuffix("_min")
        errors = self.constant_errors[self.constant_errors["measure"] == measure]
        columns = [name for name in self.group_columns if name in errors]
        errors = dict(zip(self.list_keys(errors, columns), errors["estimate"], strict=True))
        ratios = self.rows["estimate"] / [errors[k] for k in self.list_keys(self.rows, columns)]
        assert measure == "cv_error" or (ratios > 0.949).all(), "a fit beats the constant"
        if "leaving out" not in self.caveats:
            self.check_location(self.rows, self.clause)

    def check_optimum(self):
        if len(self.split_rows(self.rows, self.group_columns)) == 1 and ": " in self.clause:
            value = list_numbers(self.clause.partition(": ")[2])[0]
            assert is_rounding_of(value, [self.rows["estimate"].min()])

    def check_extremes(self):
        low, high = re.split(" to ", self.clause.partition("runs from")[2], maxsplit=1)
        for text, extreme in (
            (low, self.rows["estimate"].min()),
            (high, self.rows["estimate"].max()),
        ):
            assert self.select_one(self.rows, text)["estimate"] == extreme
            assert is_rounding_of(list_numbers(text)[0], [extreme])

    def check_power_law(self):
        inverse, symbol, power, where = re.search(
            rf"like (1/)?(m|κ)({_POWER})?(.*)", self.clause
        ).groups()
        power = int((power or "1").translate(_SUPERSCRIPTS)) * (-1 if inverse else 1)
        setting = "m" if symbol == "m" else "condition"
        for path in self.split_rows(self.rows, [name for name in self.labels if name != setting]):
            slope = np.polyfit(np.log(path[setting]), np.log(path["estimate"]), 1)[0]
            assert abs(slope - power) < 0.25
        self.check_location(self.rows, where)

    def check_accuracy(self):
        errors = self.rows["estimate"]
        assert (
            errors < 1e-3 if self.rows["measure"].iloc[0] == "forward_error" else errors >= 3
        ).all()
        for part in re.split(r"(?<![A-Z)]), (?:and )?(?=[A-Z]{2})", self.clause):
            if "every solver" not in part and "(" not in part:
                self.check_location(self.select_named(self.rows, part), part)

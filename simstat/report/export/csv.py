"""CSV export."""

import re
from typing import Any

import pandas as pd

# Prefixes that a spreadsheet evaluates as a formula. Leading apostrophes match too, so that
# removing one apostrophe always restores the text.
_FORMULA_PREFIX = re.compile(r"'*(\s*[=+\-@]|[\t\r])")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)


def export_csv(frame: pd.DataFrame) -> bytes:
    """Serialise `frame` at full precision. Integers stay integers despite missing values."""
    columns = {_escape_formula(name): _prepare_column(frame[name], name) for name in frame}
    return pd.DataFrame(columns).to_csv(index=False, lineterminator="\n").encode()


def _prepare_column(values: pd.Series, name: str) -> pd.Series:
    if values.dtype.kind == "O":
        escaped = {v: _escape_formula(v) for v in values.unique() if isinstance(v, str)}
        replacements = {old: new for old, new in escaped.items() if old != new}
        return values.replace(replacements) if replacements else values
    is_result_column = name in ("estimate", "mcse", "low", "high", "theory", "se")
    if values.dtype.kind == "f" and not is_result_column and values.hasnans:
        present = values.dropna()
        if (present % 1 == 0).all() and (present.abs() < 2**53).all():
            return values.astype("Int64")
    return values


def _escape_formula(text: Any) -> Any:
    is_formula = (
        isinstance(text, str) and _FORMULA_PREFIX.match(text) and not _NUMBER.fullmatch(text)
    )
    return f"'{text}" if is_formula else text

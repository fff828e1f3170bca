"""An estimates file in long form, with one entry per replication, method and estimand."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from simstat.core.cell import Array
from simstat.core.errors import KeyPath, SettingsError
from simstat.schema.expression import coerce_number
from simstat.studies.custom.estimates.column_mapping import (
    FIELD_KEYS,
    ColumnMapping,
    iter_column_names,
)

if TYPE_CHECKING:
    from simstat.data.table import Column, Table

_Encoding = tuple[Array, Any]  # a code for each entry, and the label of each code


class LongForm:
    """An estimates file in long form.

    Each array has one entry per row of a long file, or per row and column group of a wide file.
    """

    def __init__(self, table: Table, spec: Mapping[str, Any]) -> None:
        self.table = table
        self.roles: dict[str, str] = {}
        self.notes: list[str] = []
        self.factors = {
            name: self.read_label_column(name, "factor", ("factors",)) for name in spec["factors"]
        }
        # A number or an array by file row, or a mapping of these by estimand.
        self.truth = self._resolve_truth(spec["truth"])
        self.mapping = ColumnMapping(table, spec, self.roles)
        self.file_rows = np.tile(np.arange(table.row_count), len(self.mapping.groups))
        self.fields = self._read_fields()
        self.method_codes, self.methods = self._encode_methods()
        self.estimand_codes, self.estimands = self._encode_key("estimand", None)
        factor_codes = [
            self._encode_column(column, ("factors",))[0] for column in self.factors.values()
        ]
        self.cell_codes = combine_codes([np.zeros_like(self.file_rows), *factor_codes])
        self.series_codes = combine_codes([self.cell_codes, self.method_codes, self.estimand_codes])
        self.id_codes, self.ids = self._encode_ids()

    def create_entry_error(self, entry: int, key: str, message: str) -> SettingsError:
        """Return an error located at the long-form index `entry`, in the column of `key`."""
        name = self.mapping.get_column_name(key, self.mapping.groups[entry // self.table.row_count])
        assert name is not None
        key_path = ("columns", key)
        return self.table.create_cell_error(
            key_path, self.table.get_column(name, key_path), self.file_rows[entry], message
        )

    def _assign_role(self, name: str, role: str, key_path: KeyPath) -> Column:
        """Return the column `name`, and record `role` unless it already has one."""
        column = self.table.get_column(name, key_path)
        self.roles.setdefault(column.name, role)
        return column

    def read_label_column(self, name: str, role: str, key_path: KeyPath) -> Column:
        """Return the column `name` as labels.

        Every row must have a level, so NA and null are labels. So are T and F, as tests.
        """
        column = self._assign_role(name, role, key_path)
        if role == "factor" and not column.missing_rows and len("".join(column.boolean_labels)) > 2:
            column = replace(column, boolean_labels=())  # TRUE and True are both the level true
        return column.to_labels(()) if role == "replication" else column.to_labels()

    def _read_numeric_column(self, name: str, key: str) -> Array:
        key_path = ("truth",) if key == "truth" else ("columns", key)
        return self.table.get_numeric_values(self._assign_role(name, key, key_path).name, key_path)

    def _resolve_truth(self, truth_spec: Any) -> Any:
        """Return the true values that `truth_spec` specifies.

        A column name takes precedence; otherwise `null` is None and `log(2)` is a number.
        """
        if isinstance(truth_spec, dict):
            return {name: self._resolve_truth(value) for name, value in truth_spec.items()}
        if isinstance(truth_spec, str) and not self.table.has_column(truth_spec):
            truth_spec = None if truth_spec == "null" else coerce_number(truth_spec)
        is_column = isinstance(truth_spec, str)
        return self._read_numeric_column(truth_spec, "truth") if is_column else truth_spec

    def _read_fields(self) -> dict[str, Array]:
        spec = self.mapping.spec
        fields = {key: self._read_field(key) for key in FIELD_KEYS if spec.get(key) is not None}
        for name in iter_column_names(spec.get("estimate")):
            column = self.table.get_column(name, ())
            self.table.validate_no_sentinels(column, ("columns", "estimate"))
        if (variances := fields.pop("variance", None)) is not None:
            if (is_negative := variances < 0).any():
                entry = int(is_negative.argmax())
                message = (
                    f"{variances[entry]:g} cannot be a variance. Write NA if it is missing, or "
                    "list its code in `na_values`."
                )
                raise self.create_entry_error(entry, "variance", message)
            errors = np.sqrt(variances)
            fields["se"] = np.where(np.isnan(errors), fields.get("se", np.nan), errors)
        return fields | {
            name: self._read_numeric_column(name, "other")[self.file_rows] for name in spec["other"]
        }

    def _read_field(self, key: str) -> Array:
        names = (self.mapping.get_column_name(key, group) for group in self.mapping.groups)
        missing = np.full(self.table.row_count, np.nan)
        return np.concatenate(
            [missing if name is None else self._read_numeric_column(name, key) for name in names]
        )

    def _encode_column(self, column: Column, key_path: KeyPath) -> _Encoding:
        """Return the codes and levels of `column`. Raise an error if a value is missing."""
        codes, levels = column.encode_categories()
        if codes.min() < 0:
            message = "it is empty, so the row belongs nowhere. Fill it in, or remove the row."
            raise self.table.create_cell_error(key_path, column, int(codes.argmin()), message)
        return codes[self.file_rows], levels

    def _encode_key(self, key: str, default_name: str | None) -> _Encoding:
        """Return the codes and names of the methods or the estimands, as `key` selects."""
        if key in self.mapping.wide_keys:
            group_names = [
                group[self.mapping.wide_keys.index(key)] for group in self.mapping.groups
            ]
            code_by_name = {name: code for code, name in enumerate(dict.fromkeys(group_names))}
            codes = np.repeat([code_by_name[name] for name in group_names], self.table.row_count)
            return codes, list(code_by_name)
        if (name := self.mapping.spec.get(key)) is None:
            return np.zeros_like(self.file_rows), [default_name]
        key_path = ("columns", key)
        return self._encode_column(self.read_label_column(name, key, key_path), key_path)

    def _encode_ids(self) -> _Encoding:
        """Return the codes and labels of the data sets' ids. Without ids, the labels are None."""
        names = iter_column_names(self.mapping.spec.get("replication"))
        if not (components := [self._encode_id_column(name) for name in names]):
            return self.file_rows, None
        codes, labels = _join_encodings(components, ":")
        if len(self.table.files) == 1 or not self._has_restarting_ids(codes):
            return codes, labels
        self.notes.append("The ids restart in each file, so each file has its own data sets.")
        file_component = self.table.file_codes[self.file_rows], self.table.file_names
        return _join_encodings([file_component, (codes, labels)], ":")

    def _encode_id_column(self, name: str) -> _Encoding:
        key_path = ("columns", "replication")
        column = self.read_label_column(name, "replication", key_path)
        codes, labels = self._encode_column(column, key_path)
        non_numeric_ids = [label for label in labels if not label.isdecimal()]
        if column.type == "text" and 0 < len(non_numeric_ids) <= len(labels) / 5:
            row = int((codes == labels.index(non_numeric_ids[0])).argmax())
            message = (
                f"'{non_numeric_ids[0]}' is not a number, unlike the other replication ids. "
                "Remove the row if it is a summary."
            )
            raise self.table.create_cell_error(key_path, column, row, message)
        return codes, labels

    def _has_restarting_ids(self, id_codes: Array) -> bool:
        """Return whether the files of each cell have the same series and the same first id.

        Otherwise a repeated id may be an error, or the methods of a data set may span files.
        Return False if an unused column distinguishes the files, since it may be a factor.
        """
        part_codes = combine_codes([self.cell_codes, self.table.file_codes[self.file_rows]])
        parts = split_by_code(np.argsort(part_codes, kind="stable"), part_codes)
        constant_columns = [
            column
            for column in self.table.columns
            if column.name not in self.roles
            and all(len(np.unique(column.values[self.file_rows[part]])) == 1 for part in parts)
        ]
        layouts = {
            (
                id_codes[part].min(),
                np.unique(self.series_codes[part]).tobytes(),
                *(column.values[self.file_rows[part[0]]].tobytes() for column in constant_columns),
            )
            for part in parts
        }
        return len(layouts) == self.cell_codes.max() + 1 < len(parts)

    def _encode_methods(self) -> _Encoding:
        method_spec, key_path = self.mapping.spec.get("method"), ("columns", "method")
        if not isinstance(method_spec, list):
            return self._encode_key("method", "estimate")
        # A component that does not apply to a method is empty, or NA in files from R.
        columns = [
            self._assign_role(name, "method", key_path).to_labels(("null", "NULL"))
            for name in method_spec
        ]
        components = [
            (codes[self.file_rows] + 1, ["", *labels])
            for codes, labels in (column.encode_categories() for column in columns)
        ]
        codes, names = _join_encodings(components, " ")
        if "" in names or len(set(names)) < len(names):
            code = next(
                code for code, name in enumerate(names) if not name or names.count(name) > 1
            )
            message = "these columns give the row's method no name of its own. Fill one in."
            raise self.table.create_cell_error(
                key_path, columns[0], int((codes == code).argmax()), message
            )
        return codes, names


def _join_encodings(components: Sequence[_Encoding], separator: str) -> _Encoding:
    """Return a code for each combination of `components`, and its non-empty labels joined."""
    joined_codes = combine_codes([codes for codes, _ in components])
    first_entries = np.unique(joined_codes, return_index=True)[1]
    parts = (
        [labels[code] for code in codes[first_entries].tolist()] for codes, labels in components
    )
    return joined_codes, [separator.join(filter(None, part)) for part in zip(*parts, strict=True)]


def combine_codes(columns: Sequence[Array]) -> Array:
    """Return one code for each distinct combination of the codes in `columns`."""
    combined = np.zeros_like(columns[0])
    for codes in columns:
        combined = np.unique(combined * (codes.max() + 1) + codes, return_inverse=True)[1]
    return combined


def split_by_code(rows: Array, codes: Array) -> list[Array]:
    """Split `rows`, which are sorted by `codes`, wherever the code changes."""
    return np.split(rows, np.flatnonzero(np.diff(codes[rows])) + 1)

"""Which column of an estimates file holds each key of `columns`, in a long or a wide layout."""

from collections.abc import Collection, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from simstat.inference.estimates import BROOM_FIELDS, FIELDS

if TYPE_CHECKING:
    from simstat.data.table import Table

FIELD_KEYS = (*FIELDS, "variance")
_RESULT_KEYS = ("estimate", "lower", "upper", "p")  # a series needs at least one

# The mapping keys that select one group of columns in a wide file: a method, an estimand, or both.
ColumnGroup = tuple[str, ...]


class ColumnMapping:
    """The `columns` of a study, completed with the columns that are recognised by name.

    `used_names` are the columns that already have another role.
    """

    def __init__(self, table: Table, spec: Mapping[str, Any], used_names: Collection[str]) -> None:
        self._table, self.spec = table, spec["columns"]
        configured_names = {
            table.get_column(name, ("columns", key)).name
            for key, value in self.spec.items()
            for name in iter_column_names(value)
        }
        self._unused_names = {
            column.name.casefold(): column.name
            for column in table.columns
            if column.name not in configured_names and column.name not in used_names
        }
        self._truth_keys = spec["truth"].keys() if isinstance(spec["truth"], dict) else set()
        self.groups = self._list_groups()  # a long file has the one group ()
        self.wide_keys = self._find_wide_keys()  # what each element of a group names
        self.inferred_columns = self._infer_columns()
        self.spec = {**self.spec, **self.inferred_columns}
        self._validate_result_columns()

    def get_column_name(self, key: str, group: ColumnGroup) -> str | None:
        """Return the column of `key` for `group`. A column that is not in a mapping serves all."""
        value = self.spec.get(key)
        for name in group:
            value = value.get(name) if isinstance(value, dict) else value
        return value

    def _list_groups(self) -> list[ColumnGroup]:
        groups = dict.fromkeys(g for key in FIELD_KEYS for g in _iter_groups(self.spec.get(key)))
        prefixes = {group[:length] for group in groups for length in range(len(group))}
        complete_groups = [group for group in groups if group not in prefixes]
        for group in complete_groups:
            if len(group) < max(map(len, complete_groups)):
                message = f"'{group[0]}' needs a column for each estimand, as other methods have."
                raise self._table.create_error(("columns",), message)
        return complete_groups

    def _find_wide_keys(self) -> tuple[str, ...]:
        if len(self.groups[0]) != 1:
            return ("method", "estimand")[: len(self.groups[0])]
        if self.spec.get("method") is not None:
            return ("estimand",)
        if self.spec.get("estimand") is not None or "estimand" in self._unused_names:
            return ("method",)
        has_method_column = "method" not in self.spec and self._has_several_levels("method")
        has_truth_by_key = any(name in self._truth_keys for (name,) in self.groups)
        return ("estimand",) if has_method_column or has_truth_by_key else ("method",)

    def _has_several_levels(self, unused_name: str) -> bool:
        name = self._unused_names.get(unused_name)
        return name is not None and len(self._table.get_column(name, ()).levels) > 1

    def _infer_columns(self) -> dict[str, str]:
        """Return the unused columns that have the name, or broom's, of a key not in the config.

        `variance` is never inferred, because such a column is often the variance of the data.
        """
        # SAS and Stata allow no dot in a name, so broom's std.error becomes std_error.
        names_by_key = {
            BROOM_FIELDS[broom_name]: name
            for folded_name, name in self._unused_names.items()
            if (broom_name := folded_name.replace("_", ".")) in BROOM_FIELDS
        }
        if self._has_several_levels("term") or (self._truth_keys and "term" in self._unused_names):
            names_by_key["estimand"] = self._unused_names["term"]
        names_by_key |= self._unused_names
        if self.spec.get("variance") is not None:
            names_by_key.pop("se", None)
        keys = (*(() if self.wide_keys else FIELDS), "method", "estimand", "replication")
        return {
            key: names_by_key[key]
            for key in keys
            if key in names_by_key and key not in self.spec and key not in self.wide_keys
        }

    def _validate_result_columns(self) -> None:
        table, result_specs = self._table, [self.spec.get(key) for key in _RESULT_KEYS]
        if not any(result_specs):
            column_names = ", ".join(column.name for column in table.columns[:30])
            message = f"name the column of estimates, as in {{estimate: b}}. It has {column_names}."
            raise table.create_error(("columns",), message)
        for key in (key for key in self.wide_keys if self.spec.get(key) is not None):
            message = f"a column for each {key} leaves no use for '{key}'. Remove it."
            raise table.create_error(("columns", key), message)
        mapped_groups = {g for value in result_specs for g in _iter_groups(value) if g}
        for group in self.groups if mapped_groups else ():
            if mapped_groups.isdisjoint([group, group[:1]]):
                message = (
                    f"'{': '.join(group)}' has no estimate, interval or p. "
                    f"Spell each {self.wide_keys[-1]} alike."
                )
                raise table.create_error(("columns",), message)


def _iter_groups(key_spec: Any) -> Iterator[ColumnGroup]:
    if isinstance(key_spec, dict):
        yield from ((name, *g) for name, value in key_spec.items() for g in _iter_groups(value))
    else:
        yield ()


def iter_column_names(key_spec: Any) -> Iterator[str]:
    """Yield the column names in `key_spec`, the value of one key of `columns`."""
    if isinstance(key_spec, str):
        yield key_spec
    elif key_spec is not None:
        for value in key_spec.values() if isinstance(key_spec, dict) else key_spec:
            yield from iter_column_names(value)

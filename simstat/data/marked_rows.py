"""The classes, test rows and folds that the labels in a table's columns mark."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from simstat.core.cell import Array
from simstat.data.raw_table import normalise_text
from simstat.data.roles import ColumnRoles
from simstat.data.table import Column, Table

# Pairs of labels in which the positive class sorts first.
_NEGATIVE_CLASS_BY_POSITIVE = {
    "case": "control",
    "ja": "nein",
    "abnormal": "normal",
    "diseased": "healthy",
}
_TEST_LABELS = ("1", "true", "t", "yes", "y", "test", "testing", "holdout")


def _find_label_index(column: Column, labels: list[str], value: str) -> int | None:
    """Return the index of `value` in `labels`, or None. 1 matches 1.0, and T or 1 true."""
    value = normalise_text(value)
    if value in labels:
        return labels.index(value)
    boolean_codes = {"true": "1", "t": "1", "false": "0", "f": "0"}

    def normalise_label(label: str) -> str:
        label = label.casefold()
        return (
            label if column.type == "text" else boolean_codes.get(label, label).removesuffix(".0")
        )

    return next(
        (i for i, label in enumerate(labels) if normalise_label(label) == normalise_label(value)),
        None,
    )


def _format_labels(labels: list[str]) -> str:
    return ", ".join(f"'{label:.40}'" for label in labels[:6]) + (", ..." if labels[6:] else "")


def encode_classes(
    table: Table, column: Column, positive: str | None
) -> tuple[Array, tuple[str, str]]:
    """Return the response as 0 and 1, and the labels of the two classes."""
    codes, labels = column.encode_categories()
    if len(labels) != 2:
        count_text = "only one class" if len(labels) == 1 else f"{len(labels):,} classes"
        raise table.create_error(
            ("data", "response"),
            f"'{column.name}' has {count_text} in the rows used ({_format_labels(labels)}), "
            "and logistic regression needs exactly two. Recode it, or choose another response.",
        )
    is_positive_first = (
        _NEGATIVE_CLASS_BY_POSITIVE.get(labels[0].casefold()) == labels[1].casefold()
    )
    is_positive_first = is_positive_first and not column.declared_order
    positive_index: int | None = int(not is_positive_first)
    if positive is not None:
        positive_index = _find_label_index(column, labels, positive)
    if positive_index is None:
        message = (
            f"'{column.name}' has no class '{positive}'. Choose from {_format_labels(labels)}."
        )
        raise table.create_error(("data", "positive"), message)
    classes = labels[1 - positive_index], labels[positive_index]
    return (codes == positive_index).astype(float), classes


def mask_test_rows(table: Table, column: Column, spec: Mapping[str, Any]) -> Array:
    codes, labels = column.encode_categories()
    hint = f"Set `test_value` to the one that marks the test rows: {_format_labels(labels)}."
    if (value := spec.get("test_value")) is not None:
        if (test_code := _find_label_index(column, labels, value)) is None:
            message = f"'{column.name}' has no value '{value}'. {hint}"
            raise table.create_error(("data", "test_value"), message)
        return codes == test_code
    test_codes = [i for i, label in enumerate(labels) if label.casefold() in _TEST_LABELS]
    # In a column named `train`, true marks the training rows.
    if "train" in column.name.casefold() or len(labels) > 2:
        test_codes = [i for i in test_codes if labels[i].casefold().startswith("test")]
    if len(test_codes) != 1:
        message = f"it is not clear which value of '{column.name}' means test. {hint}"
        raise table.create_error(("data", "test_column"), message)
    return codes == test_codes[0]


def validate_split(table: Table, is_test: Array, classes: Array | None) -> None:
    if not is_test.any() or (~is_test).sum() < 2:
        message = f"it marks {is_test.sum():,} of the {len(is_test):,} complete rows as test rows."
    elif classes is not None and np.ptp(classes[~is_test]) == 0:
        message = "it leaves only one class among the training rows."
    else:
        return
    raise table.create_error(("data", "test_column"), f"{message} Check it, and `test_value`.")


def validate_groups_intact(table: Table, column: Column, is_train: Array, is_test: Array) -> None:
    """Raise an error if a group has training and test rows, which biases the test error."""
    is_shared = is_test & np.isin(column.values, column.values[is_train])
    if not is_shared.any():
        return
    row = int(is_shared.argmax())
    train_row = int((is_train & (column.values == column.values[row])).argmax())
    message = (
        f"the group '{column.format_value(column.values[row]):.60}' has a test row here and "
        f"a training row in {table.format_row_location(train_row)}, "
        "so the test error would not be that of new groups. "
        "Mark whole groups in `test_column`, or remove that key to draw them at random. If "
        "`fold_column` only numbers folds of independent rows, leave it empty in the test rows."
    )
    raise table.create_cell_error(("data", "test_column"), column, row, message)


def encode_folds(
    table: Table, roles: ColumnRoles, is_complete: Array, is_test: Array | None
) -> Array:
    column = roles.special_columns["fold_column"]
    values = (
        column.values[is_complete]
        if is_test is None
        else np.where(is_test, np.nan, column.values[is_complete])
    )
    codes, labels = replace(column, values=values).encode_categories()
    if len(labels) < 2:
        message = f"'{column.name}' puts all training rows in one fold. Give at least two."
        raise table.create_error(("data", "fold_column"), message)
    return codes

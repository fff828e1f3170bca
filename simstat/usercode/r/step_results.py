"""Conversion of the result of a shared step in R, for a Python function."""

from typing import Any

import numpy as np
lazy import pandas as pd


def convert_value(node: Any) -> Any:
    """Return the Python value of `node`, which `describe_value` in step_results.R has made."""
    if node is None:
        return None
    match node["type"]:
        case "list":
            items = list(map(convert_value, node["values"]))
            return dict(zip(node["names"], items, strict=True)) if "names" in node else items
        case "data.frame":
            columns = map(_convert_column, node["values"])
            return pd.DataFrame(dict(zip(node["names"], columns, strict=True)))
    vector = _convert_vector(node)
    if "shape" in node:
        return np.asarray(vector).reshape(list(map(int, node["shape"])), order="F")
    return vector.tolist()[0] if len(vector) == 1 else vector


def _convert_column(node: Any) -> Any:
    if node is None or node["type"] == "data.frame":
        return None
    if node["type"] == "list":
        return list(map(convert_value, node["values"]))
    is_matrix = node.get("shape", [1])[-1] > 1  # scale() gives a matrix of one column
    return list(convert_value(node)) if is_matrix else _convert_vector(node)


def _convert_vector(node: Any) -> Any:
    if node["type"] == "character":
        return np.array(node["values"], dtype=object)
    values = np.array(node["values"], dtype=float)
    match node["type"]:
        case "factor":
            codes = np.nan_to_num(values).astype(int) - 1
            return pd.Categorical.from_codes(codes, node["levels"], bool(node["ordered"]))
        case "Date":
            return values.astype("M8[D]")
        case "POSIXct":
            return np.round(values * 1e6).astype("M8[us]")
        case "difftime":
            return np.round(values * 1e6).astype("m8[us]")
        case "integer" | "logical" if not np.isnan(values).any():
            return values.astype(int if node["type"] == "integer" else bool)
    return values

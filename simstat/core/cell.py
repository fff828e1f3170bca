"""Plain records of what is simulated: methods, cells and blocks."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simstat.core.hashing import hash_json

MAX_CELLS = 100_000  # per study
MAX_METHODS = 20_000  # likewise, with each level of their settings

Array = NDArray[Any]
Span = tuple[int, int]  # a half-open, 0-based range of replications

# The labels of a table row inside one cell: {"method": "ridge", "lambda": 0.1, "estimand": "x1"}.
RowKey = Mapping[str, Any]


@dataclass(frozen=True)
class Method:
    """A method at one level of each of its settings."""

    name: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    columns: Mapping[str, str] = field(default_factory=dict)  # swept setting -> its table column
    # The shared steps whose results it takes. Its `settings` and `columns` include theirs.
    steps: tuple[Method, ...] = ()

    def __hash__(self) -> int:
        return hash((self.name, frozenset(self.key.items())))

    @property
    def key(self) -> RowKey:
        swept_labels = {
            column: to_label(self.settings.get(name)) for name, column in self.columns.items()
        }
        return {"method": self.name, **swept_labels}


def list_steps(methods: Iterable[Method]) -> list[Method]:
    """Return the steps that `methods` use, directly or not, each after those that it uses.

    The relative order of two steps does not depend on `methods`.
    """
    steps = {s: None for method in methods for s in (*list_steps(method.steps), *method.steps)}
    return sorted(steps, key=lambda step: (_compute_depth(step), step.name))


def _compute_depth(step: Method) -> int:
    return 1 + max(map(_compute_depth, step.steps), default=0)


# Methods that are fitted and cached together, such as the levels of a path.
MethodGroup = tuple[Method, ...]


@dataclass(frozen=True)
class Cell:
    """One combination of data settings, with the methods that share its data."""

    settings: Mapping[str, Any]  # nested as in the config, one level each; includes `kind`
    methods: tuple[Method, ...]
    labels: RowKey = field(default_factory=dict)  # the swept settings, by table column
    reference: RowKey | None = None  # the method that the others are compared with
    facts: Mapping[str, Any] = field(default_factory=dict)  # `Source.facts`
    stream_id: str = ""  # a hash of the seed and the data settings
    scenario_index: int = 0  # in the study's `scenarios`, if it has any
    requested_measures: tuple[str, ...] = ()  # the names under `measures`, sorted

    def create_rng(self, *names: object) -> np.random.Generator:
        """Return a generator determined only by the seed, the data settings and `names`."""
        return np.random.Generator(np.random.SFC64(int(hash_json(self.stream_id, *names), 16)))


@dataclass(frozen=True)
class Block:
    """Consecutive replications with their own random streams.

    Only the last block of a cell may be smaller than the block size.
    """

    cell: Cell
    start: int  # 0-based index of the first replication
    size: int

    def create_rng(self, *names: object) -> np.random.Generator:
        """Return the data generator, or with `names` an independent one, as for folds."""
        return self.cell.create_rng("block", self.start, *names)


def are_keys_compatible(key: RowKey, other: RowKey) -> bool:
    """Return whether `key` and `other` are equal in every column that both have."""
    return all(key.get(name, value) == value for name, value in other.items())


def to_label(value: Any) -> Any:
    """Convert a setting's `value` to a table label. Lists and mappings become strings."""
    if isinstance(value, list | tuple):
        items = (f"{v:.15g}" if isinstance(v, float) else str(to_label(v)) for v in value)
        return f"[{', '.join(items)}]"
    if isinstance(value, Mapping):
        items = (f"{key}: {to_label(item)}" for key, item in sorted(value.items()))
        return "{" + ", ".join(items) + "}"
    return value

"""Per-replication results of methods on one block, before they are accumulated."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, Self

import numpy as np

from simstat.core.cell import Array, Block, Cell, Method, RowKey, list_steps

WARNING_PREFIX = "warning: "  # marks a reason that is counted but is not a failure
_STEP_PREFIX = re.compile(r"^in step [^:]+: ")

# A NaN with a distinct payload, for a value that a replication did not return.
_ABSENT_BITS = 0x7FF8_0000_0000_0001
ABSENT = float(np.int64(_ABSENT_BITS).view(np.float64))

ArraysByPath = dict[tuple[str, ...], Array]  # by key path in the return value


class InvalidReturnError(ValueError):
    """A user function returned neither numbers nor a mapping of numbers."""


def add_step_prefix(step_name: str, message: str) -> str:
    """Return a failure or a warning of a step, as its methods report it."""
    return f"in step {step_name}: {message}"


def remove_step_prefix(message: str) -> str:
    return _STEP_PREFIX.sub("", message)


class AccumulatorFactory(Protocol):
    """Builds the accumulator of one quantity for each block of a cell."""

    def accumulate(self, block: Block, values: Any) -> Any:
        """Return a `simstat.core.rows.Accumulator` of the `values` of `block`."""


@dataclass(frozen=True)
class Quantity:
    """One quantity of K labelled series, such as the test error at each level of a path."""

    # Called once per cell, with `keys` followed by the reference keys that they are paired with.
    create_factory: Callable[[Cell, Sequence[RowKey]], AccumulatorFactory]
    keys: Sequence[RowKey]
    values: Any  # an array or a list, with one item per key


@dataclass(frozen=True)
class BlockValues:
    """The results of one method group on one block.

    Each quantity is paired with the reference method's quantity of the same name.
    """

    quantities: Mapping[str, Quantity]
    failures: Sequence[tuple[RowKey, Mapping[str, Array]]] = ()  # replication masks, by reason
    # Merged without further processing.
    accumulators: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class CallResults:
    """The results of a user function on consecutive replications, indexed from 0."""

    arrays: ArraysByPath
    seconds: Array
    failures: Mapping[int, str]
    warnings: Mapping[int, Sequence[str]]
    step_seconds: Mapping[str, Array] = field(default_factory=dict)  # by name; not in `seconds`

    @property
    def total_seconds(self) -> Array:
        """The time of each call together with its steps."""
        return sum(self.step_seconds.values(), self.seconds)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Concatenate `parts` in order, filling missing values with `ABSENT`."""
        if len(parts) == 1:
            return parts[0]
        offsets = np.cumsum([0, *(len(part.seconds) for part in parts)]).tolist()
        offset_parts = list(zip(offsets, parts, strict=False))
        arrays: ArraysByPath = {}
        for offset, part in offset_parts:
            for path, values in part.arrays.items():
                if path not in arrays:
                    arrays[path] = np.full((offsets[-1], *values.shape[1:]), ABSENT)
                arrays[path][offset : offset + len(values)] = values
        return cls(
            arrays,
            np.concatenate([[], *(part.seconds for part in parts)]),
            {
                offset + i: message
                for offset, part in offset_parts
                for i, message in part.failures.items()
            },
            {
                offset + i: messages
                for offset, part in offset_parts
                for i, messages in part.warnings.items()
            },
            {
                name: np.concatenate([part.step_seconds[name] for part in parts])
                for name in (parts[0].step_seconds if parts else ())
            },
        )

    def slice_replications(self, start: int, stop: int) -> Self:
        """Return the results of replications `start` to `stop`, exclusive.

        Only the key paths that they returned are included, in order of first appearance.
        """
        is_present = {
            path: _mask_present(values[start:stop]) for path, values in self.arrays.items()
        }
        paths = sorted(
            (path for path in is_present if is_present[path].any()),
            key=lambda path: is_present[path].argmax(),
        )
        return type(self)(
            {path: self.arrays[path][start:stop] for path in paths},
            self.seconds[start:stop],
            {i - start: message for i, message in self.failures.items() if start <= i < stop},
            {i - start: messages for i, messages in self.warnings.items() if start <= i < stop},
            {name: seconds[start:stop] for name, seconds in self.step_seconds.items()},
        )

    def to_array(self, *shape: int) -> Array:
        """Return the results as an array of shape (R, *shape), for R replications.

        The function must return a scalar or an array of `shape`.
        """
        size, full_shape = int(np.prod(shape)), (len(self.seconds), *shape)
        values = self.arrays.get(() if size == 1 else (str(size),))
        return np.full(full_shape, np.nan) if values is None else values.reshape(full_shape)

    def build_failure_masks(self) -> dict[str, Array]:
        """Return replication masks by failure or warning, for `BlockValues.failures`."""
        warning_items = (
            (i, WARNING_PREFIX + message)
            for i, messages in self.warnings.items()
            for message in messages
        )
        masks: dict[str, Array] = {}
        for index, reason in sorted([*self.failures.items(), *warning_items]):
            if reason not in masks:
                masks[reason] = np.zeros(len(self.seconds), dtype=bool)
            masks[reason][index] = True
        return masks


def sum_call_seconds(results: Mapping[Method, CallResults]) -> float:
    """Return the time of the calls in `results`, in which each shared step counts once."""
    seconds = {
        step: calls.step_seconds[step.name]
        for method, calls in results.items()
        for step in list_steps([method])
    }
    seconds |= {method: calls.seconds for method, calls in results.items()}
    return sum(float(np.nansum(values)) for values in seconds.values())


def _mask_present(values: Array) -> Array:
    return (values.view(np.int64) != _ABSENT_BITS).reshape(len(values), -1).any(axis=1)

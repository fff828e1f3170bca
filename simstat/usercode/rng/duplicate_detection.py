"""Detects data sets that are duplicated because a generator was reseeded.

Discrete, degenerate and fixed data also have duplicates. So duplicates are reported only
if the code contains a call that sets a seed.
"""

import dis
import hashlib
import sys
from collections.abc import Iterator, Sequence
from functools import lru_cache
from math import nan
from types import CodeType
from typing import Any

import numpy as np

from simstat.core.cell import Array
from simstat.core.kind import SeedCall
from simstat.core.values import CallResults
from simstat.usercode.error_locations import format_source_location
from simstat.usercode.fingerprint.value_hash import ValueHasher, hash_repr

_SEEDING_NAMES = {
    "seed", "set_seed", "manual_seed", "set_state", "setstate", "default_rng", "RandomState",
    "Random", "SeedSequence", "PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64", "PRNGKey",
}  # fmt: skip
_SEED_KEYWORDS = {"seed", "random_state", "random_seed", "rng"}
_SAMPLE_KEYS = ("first", "second", "third")
_CHECKSUM_COUNT, _GOLDEN_RATIO = 4, (1 + 5**0.5) / 2
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def iter_seed_calls(code_objects: Sequence[CodeType]) -> Iterator[SeedCall]:
    """Yield each call in `code_objects` that sets a seed."""
    for code in code_objects:
        steps = dis.get_instructions(code)
        bytecode = [step for step in steps if step.positions and step.opname != "EXTENDED_ARG"]
        for index in range(len(bytecode)):
            if _is_seed_call(bytecode, index):
                yield _classify_seed_call(code, bytecode, index)


def _is_seed_call(bytecode: Sequence[dis.Instruction], index: int) -> bool:
    instruction = bytecode[index]
    next_opnames = [
        later.opname for later in bytecode[index + 1 : index + 3] if later.opname != "PUSH_NULL"
    ]
    if isinstance(instruction.argval, tuple):
        return next_opnames[0].startswith("CALL") and any(
            name in instruction.argval for name in _SEED_KEYWORDS
        )
    loads_seeder = (
        instruction.opname in ("LOAD_ATTR", "LOAD_METHOD", "LOAD_GLOBAL")
        and instruction.argval in _SEEDING_NAMES
    )
    return loads_seeder and not next_opnames[0].startswith("CALL")


def _classify_seed_call(
    code: CodeType, bytecode: Sequence[dis.Instruction], index: int
) -> SeedCall:
    """Classify the call that contains instruction `index` by the names that it uses."""
    start = _get_start_position(bytecode[index])
    call_indices = (i for i in range(index, len(bytecode)) if bytecode[i].opname.startswith("CALL"))
    call_index = next((i for i in call_indices if _get_start_position(bytecode[i]) <= start), index)
    operands = [
        instruction
        for instruction in bytecode[:call_index]
        if _get_start_position(instruction) >= _get_start_position(bytecode[call_index])
    ]
    is_literal = bytecode[index].argval == "seed" and not any(
        "LOAD_FAST" in s.opname for s in operands
    )
    is_from_rng = any(
        instruction.argval == "rng"
        for instruction in operands
        if isinstance(instruction.argval, str)
    )
    return SeedCall(format_source_location(code.co_filename, start[0]), is_from_rng, is_literal)


def _get_start_position(instruction: dis.Instruction) -> tuple[int, int]:
    line, _, column, _ = instruction.positions or (0, 0, 0, 0)
    return line or 0, column or 0


class _DatasetHasher(ValueHasher):
    """Hashes all but the floating-point numbers, which it collects in `float_arrays`."""

    def __init__(self) -> None:
        super().__init__()
        self.float_arrays: list[Array] = []

    def encode_value(self, value: Any) -> object:
        is_array = type(value) is np.ndarray and value.dtype.kind in "fc"
        if not (is_array or isinstance(value, float | np.inexact)):
            return super().encode_value(value)
        array = np.asarray(value)
        self.float_arrays += [array.real, array.imag] if array.dtype.kind == "c" else [array]
        return array.dtype.str, array.shape

    def _encode_instance(self, value: Any) -> object:
        """Encode a table by its values. Traversing pandas' internals is too slow."""
        pandas = sys.modules.get("pandas")
        if pandas and type(value) is pandas.DataFrame:
            parts = [("index", value.index), *value.items()]
            return [(repr(name), self.encode_value(part.to_numpy())) for name, part in parts]
        if pandas and type(value) is pandas.Series:
            return self.encode_value(value.index.to_numpy()), self.encode_value(value.to_numpy())
        return super()._encode_instance(value)


def fingerprint_dataset(data: Any, used_rng: bool, should_sample: bool) -> dict[str, Any]:
    """Return the hash of `data`, its checksums, `used_rng` and optionally a few non-integers."""
    hasher = _DatasetHasher()
    structure_hash = hasher.hash_value(data)
    numbers = hashlib.sha256(b"".join(array.tobytes() for array in hasher.float_arrays))
    data_hash = hash_repr((structure_hash, numbers.digest()))
    checksums = _compute_checksums(structure_hash, hasher.float_arrays).tolist()
    samples = _sample_non_integers(hasher.float_arrays) if should_sample else ()
    return {
        "hash": nan if hasher.is_opaque else float(int(data_hash[:13], 16)),
        "drew": float(used_rng),
        "checksums": {str(index): value for index, value in enumerate(checksums)},
        **dict(zip(_SAMPLE_KEYS, samples, strict=False)),
    }


def compute_checksums(value: Any) -> Array:
    """Return a summary of any `value`, for `are_checksums_close`."""
    hasher = _DatasetHasher()
    return _compute_checksums(hasher.hash_value(value), hasher.float_arrays)


def stack_checksums(fingerprints: CallResults) -> Array:
    """Return the checksums in `fingerprints`, with a column for each data set."""
    return np.array([v for path, v in fingerprints.arrays.items() if path[0] == "checksums"])


def are_checksums_close(first: Array, second: Array, tolerance: float) -> bool:
    """Return whether two values are equal, up to a relative `tolerance` in their floats."""
    errors = np.abs(first - second)[1 : 1 + _CHECKSUM_COUNT]
    magnitudes = first[1 + _CHECKSUM_COUNT :]
    return bool(np.all(first[0] == second[0]) and np.all(errors <= tolerance * magnitudes))


@np.errstate(all="ignore")
def _compute_checksums(structure_hash: str, arrays: Sequence[Array]) -> Array:
    """Return the hash as a number, then weighted sums of `arrays` and of their magnitudes.

    Arrays take turns over the sums, so that a large one does not mask a change in a small one.
    """
    checksums = np.zeros(1 + 2 * _CHECKSUM_COUNT)
    checksums[0] = int(structure_hash[:13], 16)
    for index in range(min(_CHECKSUM_COUNT, len(arrays))):
        values = np.concatenate([a.ravel() for a in arrays[index::_CHECKSUM_COUNT]], dtype=float)
        if not np.isfinite(values).all():
            values = np.nan_to_num(values, nan=0.37, posinf=1.91, neginf=-2.53)
        weights = _compute_weights(len(values))
        checksums[1 + index :: _CHECKSUM_COUNT] = weights @ values, weights @ np.abs(values)
    return checksums


@lru_cache(maxsize=_CHECKSUM_COUNT)
def _compute_weights(count: int) -> Array:
    return (1 + np.arange(count) * _GOLDEN_RATIO % 1) / (2 * count + 1)


def _sample_non_integers(arrays: Sequence[Array]) -> list[float]:
    """Select values by their bits, so that the order of the numbers does not matter."""
    values = np.concatenate([[], *(array.ravel()[:10_000] for array in arrays[:1000])], dtype=float)
    values = values[np.isfinite(values)]
    values = np.unique(values[values % 1 != 0])
    return values[
        np.argsort(values.view(np.uint64) * _HASH_MULTIPLIER)[: len(_SAMPLE_KEYS)]
    ].tolist()


class DatasetFingerprints:
    """The fingerprints of consecutive data sets, each shared by `step` replications."""

    def __init__(self, parts: Sequence[CallResults], step: int) -> None:
        joined = CallResults.concatenate(parts)
        complete_count = len(joined.seconds) // step * step
        missing = np.full(complete_count, nan)
        self.hashes, rng_flags, *samples = (
            joined.arrays.get((name,), missing)[:complete_count:step]
            for name in ("hash", "drew", *_SAMPLE_KEYS)
        )
        self.used_rng = bool((rng_flags == 1).any())
        non_integers = np.concatenate(samples)
        self.non_integer_count = len(np.unique(non_integers[~np.isnan(non_integers)]))
        self.distinct_count = len(np.unique(self.hashes, equal_nan=False))

    @property
    def is_constant(self) -> bool:
        return self.distinct_count == 1 < len(self.hashes)

    def find_reseeding_call(self, seed_calls: Sequence[SeedCall]) -> SeedCall | None:
        """Return the one of `seed_calls` that explains the duplicate data sets, or None."""
        count = len(self.hashes)
        duplicate_count = count - self.distinct_count
        # Each distinct data set adds new non-integer values, so the data are continuous and should
        # have no duplicates.
        is_continuous = (
            self.distinct_count > 1
            and self.non_integer_count > 0.9 * len(_SAMPLE_KEYS) * self.distinct_count
        )
        for seed_call in sorted(
            seed_calls, key=lambda seed_call: (not seed_call.is_literal, seed_call.is_from_rng)
        ):
            if (
                (self.is_constant and not self.used_rng and not seed_call.is_from_rng)
                or (seed_call.is_literal and duplicate_count > 0 and duplicate_count >= count / 2)
                or (is_continuous and duplicate_count >= 3)
            ):
                return seed_call
        return None

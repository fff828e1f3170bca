"""The plan of a cell: its cache keys, and its partition into blocks, chunks and shards."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Self

from simstat.core.cell import Block, Cell, Method, RowKey, Span
from simstat.core.hashing import hash_json
from simstat.core.kind import CellCost, Source
from simstat.inference.performance import is_across_row

_MAX_CHUNK_BLOCKS = 32  # a chunk also has at most 1/32 of the preceding blocks
_SPAN_DIVISOR = 8  # a shard's next span is 1/8 of its remaining replications


@dataclass(frozen=True)
class PrecisionTarget:
    """The setting `replications: {mcse, max}`. The key "" applies to every measure."""

    mcse: Mapping[str, float]
    max_replications: int
    exempt_measures: tuple[str, ...] = ()  # to which the key "" does not apply

    def get_mcse(self, measure: str, key: RowKey) -> float:
        """Return the target MCSE of the row of `measure` and `key`, or infinity if it has none."""
        is_exempt = measure in self.exempt_measures or is_across_row(key, measure)
        default = math.inf if is_exempt else self.mcse.get("", math.inf)
        return self.mcse.get(measure, default)


@dataclass(frozen=True)
class CellPlan:
    """A cell with its cost estimate, replication count and cache keys."""

    cell: Cell
    cost: CellCost
    replications: int | PrecisionTarget
    data_key: str  # hashes everything that determines the data sets
    methods_key: str  # hashes everything that determines their accumulators
    source_key: str
    has_user_methods: bool
    timeout: float | None

    @cached_property
    def cache_key(self) -> str:
        run_settings = repr(self.replications), self.timeout, self.cell.requested_measures
        return hash_json(self.data_key, self.methods_key, self.source_key, run_settings)

    @property
    def max_replications(self) -> int:
        return (
            self.replications
            if isinstance(self.replications, int)
            else self.replications.max_replications
        )

    def create_pilot(self, replications: int) -> Self:
        """Return this cell with independent streams, so the pilot cannot bias the run."""
        cell = replace(self.cell, stream_id=hash_json(self.cell.stream_id, "pilot"))
        data_key = hash_json(self.data_key, "pilot")
        return replace(self, cell=cell, replications=replications, data_key=data_key)

    def count_shards(self, max_shards: int) -> int:
        """Return how many shards the cell can be split into, up to `max_shards`."""
        parts = (
            range(0, self.max_replications, self.cost.batch_size or 1)
            if self.has_user_methods
            else self.iter_chunks(self.max_replications)
        )
        return len(list(islice(parts, max_shards)))

    def iter_shard_spans(
        self, replications: int, index: int, shard_count: int, is_interleaved: bool
    ) -> Iterator[Span]:
        """Yield the replications of shard `index`, for calls of user code.

        If `is_interleaved`, the spans are many and of decreasing length, so the shards stay
        balanced whichever part of the cell is cached. Otherwise they are as few as possible.
        """
        batch_size, start = self.cost.batch_size or 1, 0
        span_count = shard_count * (_SPAN_DIVISOR if is_interleaved else 1)
        while start < replications:
            length = batch_size * max(1, (replications - start) // (span_count * batch_size))
            if (span_start := start + index * length) < replications:
                yield span_start, min(span_start + length, replications)
            start += shard_count * length

    def assign_shard_chunks(self, replications: int, index: int, shard_count: int) -> list[Span]:
        """Return the chunks of shard `index`, assigned longest first to the least loaded."""
        loads, chunks = [0] * shard_count, []
        for start, stop in sorted(
            self.iter_chunks(replications), key=lambda span: span[0] - span[1]
        ):
            least_loaded = loads.index(min(loads))
            loads[least_loaded] += stop - start
            if least_loaded == index:
                chunks.append((start, stop))
        return sorted(chunks)

    def iter_chunks(self, replications: int) -> Iterator[Span]:
        """Yield the spans that are cached as units. Their starts depend only on block size.

        Blocks are merged in order within a chunk, and then chunks are, so rounding does not
        depend on sharding. In a short run each chunk is a single block.
        """
        block_size, start = self.cost.block_size, 0
        while start < replications:
            stop = start + block_size * min(
                max(1, start // (_MAX_CHUNK_BLOCKS * block_size)), _MAX_CHUNK_BLOCKS
            )
            yield start, min(stop, replications)
            start = stop

    def list_blocks(self, start: int, stop: int) -> list[Block]:
        block_size = self.cost.block_size
        return [
            Block(self.cell, offset, min(block_size, stop - offset))
            for offset in range(start, stop, block_size)
        ]


def hash_method(method: Method, source: Source) -> str:
    """Return a cache key of the name, settings, columns and any user code of `method`."""
    code = source.methods.get(method.name)
    return hash_json(method.name, method.settings, method.columns, code and code.cache_key)

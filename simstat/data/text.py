"""Decoding of user-written and exported text files."""

import codecs
import io
from collections.abc import Iterator
from typing import IO

from simstat.core.errors import SimstatError

CHUNK_CHARACTERS = 1 << 20

# Invalid bytes decode to NUL. One search then locates both them and the NULs of UTF-16 without a
# byte-order mark, which is otherwise valid UTF-8.
_INVALID_TO_NUL = "simstat.invalid_to_nul"
codecs.register_error(_INVALID_TO_NUL, lambda error: ("\0", error.end))


class TextDecodingError(SimstatError):
    """A line is invalid in the encoding, or has a NUL character."""

    def __init__(self, line: int, encoding: str | None) -> None:
        self.reason = f"line {line} is not {encoding or 'UTF-8'} text, or has a NUL character."
        super().__init__(f"{self.reason} Save the file as UTF-8.")


def open_text(stream: IO[bytes], encoding: str | None = None) -> io.TextIOWrapper:
    """Decode as `encoding`, by default UTF-8. A UTF-8 byte-order mark is dropped."""
    codec = codecs.lookup(encoding or "utf-8").name
    return io.TextIOWrapper(stream, "utf-8-sig" if codec == "utf-8" else codec, _INVALID_TO_NUL)


def read_chunks(text: IO[str], encoding: str | None = None) -> Iterator[str]:
    """Yield chunks of a stream from `open_text`. Raise `TextDecodingError` if invalid."""
    line = 1
    while chunk := text.read(CHUNK_CHARACTERS):
        if (index := chunk.find("\0")) >= 0:
            raise TextDecodingError(line + chunk.count("\n", 0, index), encoding)
        line += chunk.count("\n")
        yield chunk


def decode_text(raw_bytes: bytes, encoding: str | None = None) -> str:
    """Return `raw_bytes` as text. An error's message does not name the file."""
    return "".join(read_chunks(open_text(io.BytesIO(raw_bytes), encoding), encoding))

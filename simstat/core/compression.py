"""The encoding of data that the page's scripts decompress on demand."""

import base64
import gzip
import json


def compress_text(text: str) -> str:
    """Return `text` as reproducible gzip, in base 64."""
    return base64.b64encode(gzip.compress(text.encode(), 6, mtime=0)).decode()


def compress_json(value: object) -> str:
    return compress_text(json.dumps(value, ensure_ascii=False, separators=(",", ":")))

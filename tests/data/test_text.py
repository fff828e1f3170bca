import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from simstat.data import text
from simstat.data.text import TextDecodingError, decode_text

TABLE = "y,town\n1,Brno\n2,{}\n4,Brno\n"


@given(
    st.text(st.characters(categories=["L", "N", "P", "S", "Zs"])),
    st.sampled_from(["utf-8", "utf-8-sig"]),
)
def test_utf8_is_decoded_with_or_without_a_byte_order_mark(title, encoding):
    assert decode_text(f"title: {title}\n".encode(encoding)) == f"title: {title}\n"


def test_decoding_error_mentions_nul_character(load_error):
    assert "line 3 is not UTF-8 text, or has a NUL character" in load_error(TABLE.format("Co\0rk"))


def test_empty_input_decodes_and_binary_input_raises():
    assert decode_text(b"") == ""
    with pytest.raises(TextDecodingError, match="UTF-8"):
        decode_text(b"\x89PNG\r\n\x1a\n" + bytes(range(256)))


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("chunk_size", [1, 7, 1000])
def test_line_number_is_counted_across_chunks(monkeypatch, newline, chunk_size):
    monkeypatch.setattr(text, "CHUNK_CHARACTERS", chunk_size)
    with pytest.raises(TextDecodingError, match="line 6 "):
        decode_text(f"λ = 1{newline}".encode() * 5 + "é".encode("cp1252"))


@pytest.mark.parametrize(
    ("town", "encoding", "line"),
    [("Třebíč", "cp1250", 3), ("Mělnič", "cp1250", 3), ("č", "cp1250", 3), ("Zürich", "cp1252", 3),
     ("서울", "cp949", 3), ("Zürich", "utf-16", 1), ("Cork", "utf-16-le", 1),
     ("Cork", "utf-16-be", 1), ("Cork", "utf-32", 1)],
)  # fmt: skip
def test_non_utf8_table_requires_encoding_key(table_loader, load_error, town, encoding, line):
    content = TABLE.format(town).encode(encoding)
    message = load_error(content)
    assert f"line {line} is not UTF-8" in message
    assert "`encoding: cp1252`" in message and "`encoding: utf-16`" in message
    assert table_loader(content, encoding=encoding).content.names == (f"town={town}",)
    compressed = table_loader(gzip.compress(content), name="table.csv.gz", encoding=encoding)
    assert compressed.content.names == (f"town={town}",)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "cp1250"])
def test_large_table_uses_declared_encoding(table_loader, encoding):
    content = "y,town\r\n" + "1,Brno\r\n2,Třebíč\r\n" * 6000
    assert (
        table_loader(content.encode(encoding), encoding=encoding).content_hash
        == table_loader(content).content_hash
    )


@pytest.mark.parametrize(
    ("actual", "declared", "expected"),
    [("utf-16", "cp1252", "line 1 is not cp1252"), ("cp1252", "ascii", "line 3 is not ascii"),
     ("utf-16-le", "utf-16", "`encoding: utf-16-le`"), ("utf-8", "hex", "not a text encoding")],
)  # fmt: skip
def test_incorrect_encoding_key_raises_error(load_error, actual, declared, expected):
    message = load_error(TABLE.format("Zürich").encode(actual), encoding=declared)
    assert "data.encoding" in message and expected in message

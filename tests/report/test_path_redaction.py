import base64
import gzip
import io
import re

import pandas as pd
import pytest

from simstat.core.path_redaction import redact_exception, strip_directories

CODE = """
    import warnings

    def generate(rng, source):
        '''Reads /home/jo/Hush Hush/data.csv first.'''
        return rng.normal()

    def fit(data):
        if data > 1:
            open(__file__ + ".missing/input.txt")
        if data < -1:
            raise ValueError("no results under /home/jo, nor in hushed/old.csv")
        warnings.warn(r"C:\\\\Users\\\\jo\\\\Hush Hush\\\\cache is full")
        return data
"""


def extract_all_text(files):
    """Return the text of the page and of every embedded file."""
    page = files["index.html"].decode()
    embedded = re.findall(r'href="data:application/(gzip|octet-stream);base64,([^"]*)"', page)
    decoders = {"gzip": gzip.decompress, "octet-stream": bytes}
    texts = [decoders[media_type](base64.b64decode(data)).decode() for media_type, data in embedded]
    assert len(texts) > 2
    return "\n".join([re.sub(r"base64,[\w+/=]*", "", page), *texts])


def test_page_contains_no_directories_or_config_comments(report_factory, tmp_path):
    config = f"""
        studies:
          own: # hush: not for the referee
            kind: custom
            code: hush hush/study.py
            replications: 40 # hush
            factors: {{source: [/hush/a/data.csv, /hush/b/data.csv]}}
          read:
            kind: estimates
            data: {{file: '{tmp_path}/hush hush/fits.dat'}}
            columns: {{estimate: b}}
    """
    files = report_factory(
        config, **{"hush hush/study.py": CODE, "hush hush/fits.dat": "b\n1\n2\n4\n"}
    )
    text = extract_all_text(files)
    assert re.findall(r".{0,40}(?:hush|pytest|\bjo\b|Users).{0,40}", text, re.IGNORECASE) == []
    for expected in ("study.py", "fits.dat", "input.txt", "old.csv", "data.csv (2)", "is full"):
        assert expected in text
    assert b"/hush/a/data.csv" in files["tables/own.csv"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("No such file: '/home/jo smith/my data (old)/x.csv'", "No such file: 'x.csv'"),
        ("cannot write to /home/jo.", "cannot write to …"),
        ("from /a/b to /c/d/e.txt now", "from … to e.txt now"),
        (r"C:\Users\Jo Smith\x.py, line 3", "x.py, line 3"),
        (r"'C:\\Users\\jo\\x.py'", "'x.py'"),
        (r"\\server\share\x.rds", "x.rds"),
        ("~/thesis/a.R and ../up/b.R", "a.R and b.R"),
        ("file:///home/jo/a.csv", "a.csv"),
        ("/home/조/자료/표.csv", "표.csv"),
        ("clients/ACME/trial.sav", "trial.sav"),
        ("cannot read clients/Smith, John/trial.sas7bdat now", "cannot read trial.sas7bdat now"),
        ("cannot read Smith, John/wave 1/my trial.sav", "cannot read my trial.sav"),
        ("/data/Smith, John; Doe [2020]/x.h5 is empty", "x.h5 is empty"),
        ("read clients/O'Brien & Sons (old)/a.sav", "read a.sav"),
        ("read 'my clients/O'Brien, Pat/a.sav' twice", "read 'a.sav' twice"),
        ('read clients/the "big" one/a.sav', "read a.sav"),
        ("file ‘my clients/acme corp/a.rds’ is old", "file ‘a.rds’ is old"),
        ("1/m and/or 1/n in clients/ACME/a.sav, b/c/d.csv", "1/m and/or 1/n in a.sav, d.csv"),
        ("mean/median differ in clients/a.tar.gz", "mean/median differ in a.tar.gz"),
        ("load(path=clients/ACME/a.mat)", "load(path=a.mat)"),
        ("no access to /home/Smith, John", "no access to …"),
        (r"clients\ACME Ltd\a.sav", "a.sav"),
        ("s3://bucket/ACME/a.parquet", "a.parquet"),
        ("'a' and 'b/c/d.csv'", "'a' and 'd.csv'"),
        ("['clients/A/a.sav', 'clients/B/b.sav']", "['a.sav', 'b.sav']"),
    ],
)
def test_redaction_keeps_only_the_file_name(text, expected):
    assert strip_directories(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "1/m",
        "σ²/(nτ²)",
        "sin(x)/2/pi",
        "a / b / c",
        "and/or",
        "https://example.org/a/b.csv",
        "x/np.pi",
        "'x/np.pi'",
        "estimate/std.error",
        "total/data.size",
        "mg/kg/day",
        "1/2 of the runs use config.yaml",
        "the mean/median of study.py",
        "unsupported operand type(s) for /: 'str' and 'int'",
        "on 10/01/2027, N/A",
        r"$\alpha/\beta$",
    ],
)
@pytest.mark.parametrize("is_message", [False, True])
def test_redaction_ignores_slashes_outside_paths(text, is_message):
    assert strip_directories(text, is_message=is_message) == text


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (OSError(2, "Missing", 'a: b/1/m/it\'s "x"/t.q'), "[Errno 2] Missing: 't.q'"),
        (OSError(21, "Is a directory", "ab/cd"), "[Errno 21] Is a directory: '…'"),
        (OSError("non-existent directory: 'clients/acme'"), "non-existent directory: '…'"),
        (OSError("clients/acme not found."), "… not found."),
        (ValueError("no rows under clients/ACME/wave1"), "no rows under …"),
        (ValueError("bad header in ACME/trial.xyz"), "bad header in trial.xyz"),
    ],
)
def test_exception_messages_lose_directories(error, expected):
    assert redact_exception(error) == expected


def test_existing_directories_delimit_a_path(tmp_path, monkeypatch):
    (tmp_path / "my secret clients" / "work in progress").mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    text = "cannot parse my secret clients/work in progress/a.sav today"
    assert strip_directories(text) == "cannot parse a.sav today"


def test_published_files_have_no_relative_directory(report_factory):
    code = """
        import warnings

        def generate(rng):
            return rng.normal()

        def fit(data):
            if data > 1:
                open("clients/ACME/trial.sav")
            if data < -1:
                raise ValueError("x" * 280 + " clients/Smith, John/visits.sav")
            warnings.warn("the 1/m rule and/or clients/Smith, John/notes.docx")
            return data
    """
    config = "studies: {s: {kind: custom, code: clients/study.py, replications: 40}}"
    files = report_factory(config, **{"clients/study.py": code})
    replications = pd.read_parquet(io.BytesIO(files.pop("replications/s.parquet"))).to_csv()
    others = [content.decode() for name, content in files.items() if name != "index.html"]
    for text in (extract_all_text(files), replications, *others):
        assert re.findall(r".{0,30}(?:clients|ACME|Smith|John).{0,30}", text) == []
    for expected in ("trial.sav", "visits.sav", "the 1/m rule and/or notes.docx"):
        assert expected in replications

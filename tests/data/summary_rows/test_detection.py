"""Summary rows are detected by their values, and ordinary rows are not."""

import numpy as np
import pytest

from simstat.data.columns import Column
from simstat.data.summary_rows.detection import find_summary_rows

ROWS = [("a", 1, 5), ("b", 2, 3), ("c", 3, 3), ("d", 4, 2), ("e", 5, 1)]
NORTH = [("n1", 12, 30.5), ("n2", 7, 11.25), ("n3", 9, 18)]
SOUTH = [("s1", 4, 8.5), ("s2", 15, 41), ("s3", 6, 9.75), ("s4", 3, 2)]


def format_csv(rows, header="name,x,y"):
    return "\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n"


def build_summary_row(label, rows, aggregate=np.sum, digits=6):
    return (
        label,
        *(f"{round(aggregate(c), digits):.12g}" for c in list(zip(*rows, strict=True))[1:]),
    )


def list_points(source):
    return list(zip(source.content.x[:, 0], source.content.y, strict=True))


@pytest.mark.parametrize("label", ["All", "합계", "Gesamt", "Total:"])
@pytest.mark.parametrize("index", [0, 2, 5])
def test_sum_row_with_total_label_is_skipped_with_note(table_loader, label, index):
    source = table_loader(
        format_csv([*ROWS[:index], (label, 15, 14), *ROWS[index:]]), predictors="x"
    )
    assert np.polyfit(source.content.x[:, 0], source.content.y, 1)[0] == pytest.approx(-0.9)
    assert any(f"line {index + 2} ('{label}')" in note for note in source.facts["table"]["notes"])


@pytest.mark.parametrize("label", ["Norway", "Σ", "", "f"])
@pytest.mark.parametrize("index", [0, 3, 5])
def test_sum_row_with_other_label_raises_error(table_loader, load_error, label, index):
    content = format_csv([*ROWS[:index], (label, 15, 14), *ROWS[index:]])
    message = load_error(content, predictors="x")
    assert f"line {index + 2}" in message
    assert "the sums of the other rows in 'x', 'y'" in message
    assert list_points(table_loader(content, predictors="x", totals="drop")) == [
        row[1:] for row in ROWS
    ]
    assert len(list_points(table_loader(content, predictors="x", totals="keep"))) == 6


LAYOUTS = {
    "subtotals below": [
        *NORTH,
        build_summary_row("N", NORTH),
        *SOUTH,
        build_summary_row("S", SOUTH),
    ],
    "subtotals above": [
        build_summary_row("N", NORTH),
        *NORTH,
        build_summary_row("S", SOUTH),
        *SOUTH,
    ],
    "and a grand total": [
        *NORTH,
        build_summary_row("N", NORTH),
        *SOUTH,
        build_summary_row("S", SOUTH),
        build_summary_row("Z", NORTH + SOUTH),
    ],
    "subtotals at the end": [
        *NORTH,
        *SOUTH,
        build_summary_row("N", NORTH),
        build_summary_row("S", SOUTH),
    ],
    "one label for all": [
        NORTH[0],
        build_summary_row("Z", SOUTH),
        *SOUTH,
        build_summary_row("Z", NORTH),
        *NORTH[1:],
    ],
    "at both ends": [
        build_summary_row("A", NORTH + SOUTH),
        *NORTH,
        *SOUTH,
        build_summary_row("Z", NORTH + SOUTH),
    ],
    "means of groups": [
        *NORTH,
        build_summary_row("N", NORTH, np.mean),
        *SOUTH,
        build_summary_row("S", SOUTH, np.mean),
    ],
    "rounded": [*NORTH, *SOUTH, ("Z", 56, 120)],
    "means": [*NORTH, *SOUTH, build_summary_row("Ø", NORTH + SOUTH, np.mean, 3)],
    "rounded means": [build_summary_row("Mean", NORTH + SOUTH, np.mean, 1), *NORTH, *SOUTH],
    "a sum and a mean": [*NORTH, *SOUTH, ("Z", 56, 17.286)],
    "a block of statistics": [
        *NORTH,
        *SOUTH,
        *(
            build_summary_row(str(i), NORTH + SOUTH, f, 2)
            for i, f in enumerate((np.mean, np.std, np.sum))
        ),
    ],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_subtotals_means_and_rounded_totals_are_dropped(table_loader, layout):
    source = table_loader(format_csv(LAYOUTS[layout]), predictors="x", totals="drop")
    assert sorted(list_points(source)) == sorted(row[1:] for row in NORTH + SOUTH)


def test_single_interior_subtotal_is_detected(load_error):
    rows = [
        (f"r{i}", *xy)
        for i, xy in enumerate(np.random.default_rng(0).uniform(1, 50, (20, 2)).round(2))
    ]
    content = format_csv([*rows[:12], build_summary_row("Benelux", rows[9:12]), *rows[12:]])
    assert "line 14 ('Benelux') holds the sums of the rows beside it" in load_error(
        content, predictors="x"
    )


def test_total_with_scattered_subtotals_cannot_be_dropped(load_error):
    rows = [
        *NORTH,
        *SOUTH,
        build_summary_row("N", NORTH),
        build_summary_row("S", SOUTH),
        build_summary_row("World", NORTH + SOUTH),
    ]
    content = format_csv([rows[i] for i in (0, 3, 7, 4, 9, 1, 5, 8, 2, 6)])
    assert "line 6 ('World')" in load_error(content, predictors="x", totals="drop")


def test_total_in_single_column_is_detected(table_loader, load_error):
    rng = np.random.default_rng(0)
    people, rates = rng.integers(1000, 90_000, 20), rng.uniform(1, 9, (20, 3)).round(1)
    rows = [(i, n, *r) for i, (n, r) in enumerate(zip(people, rates, strict=True), 1)]
    content = format_csv([*rows, (21, people.sum(), 4.2, 5.1, 6.3)], "id,people,a,b,y")
    assert "line 22 holds the sums of the other rows in 'people'" in load_error(content)


def test_total_label_does_not_change_column_type(table_loader):
    rows = [(2000 + 3 * i, *row[1:]) for i, row in enumerate(ROWS)]
    source = table_loader(format_csv([("Summe", 15, 14), *rows], "year,x,y"))
    assert source.content.names == ("year", "x")


def test_observation_named_total_is_not_silently_dropped(table_loader, load_error):
    content = format_csv([("BP", 3, 9), ("Eni", 2, 4), ("Shell", 5, 8), ("Total", 4, 7)])
    assert "line 5 ('Total')" in load_error(content, predictors="x")
    assert len(list_points(table_loader(content, predictors="x", totals="keep"))) == 4


@pytest.mark.parametrize(
    "rows",
    [
        [("a", 1, 2), ("b", 2, 4), ("c", 3, 6)],
        [(chr(97 + i), i, 2 * i + 1) for i in (1, 2, 3, 4, 5)],
        [(chr(97 + i), 2**i, 3 * 2**i) for i in range(10)],
        [("a", -1, -2), ("b", 0, 0), ("c", 1, 2), ("d", 2, 1), ("e", -2, -1)],
        [("poor", 10, 2), ("fair", 20, 3), ("average", 30, 5), ("good", 40, 6), ("top", 50, 9)],
        [("a", 1, 0), ("b", 0, 1), ("c", 0, 0), ("d", 1, 1), ("e", 0, 0)],
        [("a", 150, 60), ("b", 170, 60), ("c", 150, 80), ("d", 170, 80), ("centre", 160, 70)],
        [("a", 22, 7.25), ("b", 38, 71.3), ("c", 26, 7.9), ("d", 28.666667, 53.1)],
    ],
    ids=["short", "line", "doubling", "centred", "grades", "flags", "centre point", "imputed"],
)
def test_regular_patterns_are_not_summary_rows(table_loader, rows):
    assert len(list_points(table_loader(format_csv(rows), predictors="x"))) == len(rows)


SAMPLERS = {
    "digits": lambda rng, shape: rng.integers(0, 10, shape),
    "scores": lambda rng, shape: rng.integers(1, 6, shape),
    "0 to 3": lambda rng, shape: rng.integers(0, 4, shape),
    "counts": lambda rng, shape: rng.poisson(1, shape),
    "signed": lambda rng, shape: rng.normal(0, 1, shape).round(1),
    "skewed": lambda rng, shape: np.exp(
        rng.normal(2, 1, (shape[0], 1)) + rng.normal(0, 0.3, shape)
    ).round(),
}


def build_columns(values, has_labels):
    names = tuple(f"r{i}" for i in range(len(values)))
    label_columns = (
        [Column("name", "text", np.arange(len(values), dtype=float), names)] if has_labels else []
    )
    return label_columns + [
        Column(str(j), "number", v.astype(float)) for j, v in enumerate(values.T)
    ]


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_random_tables_have_few_false_positives_and_no_misses(sampler):
    rng = np.random.default_rng(1)
    false_positive_count = 0
    for _ in range(120):
        values = SAMPLERS[sampler](rng, (rng.choice([4, 5, 6, 8, 12, 30, 200]), rng.integers(1, 5)))
        false_positive_count += (
            find_summary_rows(build_columns(values, rng.random() < 0.5), True) is not None
        )
    assert false_positive_count <= 1
    for _ in range(20):
        values, index = np.abs(SAMPLERS[sampler](rng, (30, 3))), rng.integers(31)
        with_total = np.insert(values, index, values.sum(axis=0), axis=0)
        assert find_summary_rows(build_columns(with_total, False), True).rows.tolist() == [index]

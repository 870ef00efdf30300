import io
from typing import Annotated, TypedDict

import pytest

from study.errors import StudyError
from study.reports.codebook import PAIRS
from study.reports.pairs import summarise_pairs
from study.reports.schema import OPTIONAL, Column, Schema

SCORE_COLUMNS = [Column("low", float, "Lowest.", prefix="score_"), Column("n", int, "Count.")]


class Extent(TypedDict):
    width: Annotated[int, "The width"]


class NestedRow(TypedDict):
    inner: Annotated[Extent, "without the border"]


class ExampleRow(TypedDict):
    name: Annotated[str, "A name."]
    internal: int
    scores: Annotated[dict[str, float], SCORE_COLUMNS]
    age: Annotated[int | None, "An age.", OPTIONAL]


SCHEMA = Schema(ExampleRow)


def test_columns_follow_annotated_fields():
    assert [(column.name, column.value_type, column.description) for column in SCHEMA.columns] == [
        ("name", str, "A name."),
        ("score_low", float, "Lowest."),
        ("n", int, "Count."),
        ("age", int, "An age."),
    ]


def test_nested_row_type_gets_prefix_and_suffix():
    (column,) = Schema(NestedRow).columns
    assert (column.name, column.description) == ("inner_width", "The width, without the border.")
    assert column.get_values([{"inner": {"width": 3}}, {}]) == [3, None]


def test_csv_round_trip_keeps_values_and_groups():
    rows = [
        {"name": "a", "scores": {"low": 0.0, "n": 3}, "age": 0},
        {"name": "", "scores": {"n": 4}, "age": None},
    ]
    content = SCHEMA.render_csv(rows)
    assert content.splitlines() == [b"name,score_low,n,age", b"a,0.0,3,0", b",,4,"]
    assert SCHEMA.read_csv(io.BytesIO(content), "example.csv") == rows


def test_read_csv_requires_all_but_optional_columns():
    (row,) = SCHEMA.read_csv(io.BytesIO(b"name,score_low,n\na,1,2\n"), "example.csv")
    assert row["age"] is None
    with pytest.raises(StudyError, match="score_low"):
        SCHEMA.read_csv(io.BytesIO(b"name,n,age\na,1,2\n"), "example.csv")


def test_metric_has_no_mean_if_any_pair_lacks_it():
    values = {"success": 1, "already_fooled": 0, "confidence": 1, "linf": 2}
    pairs = [PAIRS.build_row(values | {"ssim": 0.5}), PAIRS.build_row(values | {"linf": 4})]
    assert summarise_pairs(pairs)["metrics"] == {"linf": 3}

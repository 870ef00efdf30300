import csv
import io

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from study.errors import StudyError
from study.inputs.judgements import ReadOptions, read_judgements
from study.inputs.tables import Table, encode_csv
from tests.inputs.workbooks import build_xlsx

CLEAN_CSV = "rater,setting,image,chose_adversarial\nr1,BIM4,café,1\nr2,BIM4,café,0\n"


@pytest.fixture
def read_table(tmp_path):
    def write_and_read(content, name="trials.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_judgements(tmp_path / name, ReadOptions(**options))

    return write_and_read


WORKBOOK = build_xlsx(
    {
        "notes": [["Notes"]],
        "data": [
            ["Pilot"],
            [],
            ["Rater", "Setting", "Image", "Chose adversarial"],
            ["r1", "BIM4", "café", True],
            ["r2", "BIM4", "café", 0],
        ],
    }
)


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ("\ufeff" + CLEAN_CSV.replace(",", ";").replace("\n", "\r\n"), "excel.csv"),
        ("Pilot, first wave\n\n" + CLEAN_CSV.replace("\nr2", "\n,,,\n\nr2"), "titled.csv"),
        (CLEAN_CSV.replace(",", "\t").replace("rater", "RATER "), "typed.txt"),
        (
            CLEAN_CSV.replace(",", " , ").replace(" 1\n", "TRUE\n").replace(" 0\n", "0.0\n"),
            "spaced.csv",
        ),
        (WORKBOOK, "book.XLSX"),
    ],
    ids=lambda value: value if len(value) < 15 else "",
)
def test_read_judgements_accepts_spreadsheet_and_typed_variants(read_table, content, name):
    table = read_table(content, name).table
    assert table.rater_names == ["r1", "r2"]
    assert table.setting_names == ["BIM4"]
    assert table.image_names == ["café"]
    assert table.choice.tolist() == [1, 0]


def test_read_judgements_accepts_custom_headings(read_table):
    result = read_table(CLEAN_CSV.replace("rater", "WorkerId"), headings={"rater": "WorkerId"})
    assert result.table.rater_names == ["r1", "r2"]


def test_read_judgements_skips_excluded_rows(read_table):
    result = read_table(
        "rater,setting,image,chose_adversarial,excluded_reason\nr1,A,i,1,\nr2,A,i,,interrupted\n"
    )
    assert (len(result.table), result.skipped_counts) == (1, {"interrupted": 1})


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN_CSV.replace("image", "photo"), "no column headed 'image'"),
        (CLEAN_CSV.replace(",0", ",2"), "row 3: '2' is not a choice"),
        (CLEAN_CSV.replace("r2", "r1"), "row 3: r1 already judged café under BIM4 in row 2"),
        (CLEAN_CSV.replace("r2", ""), "row 3: 'rater' is empty or NA"),
        (
            CLEAN_CSV.replace("r2,BIM4", "r2,BIM4, again"),
            "row 3: it has more cells than the header",
        ),
        (CLEAN_CSV.replace("image,", "image,image,"), "two columns are headed 'image'"),
        (bytes(range(256)) * 9, "neither text nor a workbook"),
        (CLEAN_CSV.splitlines()[0], "no judgements"),
        (b"", "no column headed"),
    ],
)
def test_read_judgements_reports_row_and_cause(read_table, content, cause):
    with pytest.raises(StudyError, match=cause):
        read_table(content)


TEXTS = st.text(st.sampled_from("=+-@'\",;\t\r\n aé☃")).map(lambda text: f"{text}x".strip())


@given(TEXTS, TEXTS)
@example("a;=1+1", "b;=1+1")
@example("a;'=1", "b\t@x")
def test_encode_csv_escapes_formulas_and_round_trips(first, second):
    content = encode_csv(["first", "second", "number"], [[first, second, 1.5]])
    for delimiter in ",;\t":
        rows = csv.reader(io.StringIO(content.decode("utf-8-sig"), newline=""), delimiter=delimiter)
        assert not [cell for row in rows for cell in row if cell.startswith(tuple("=+-@"))]
    columns = {name: [name] for name in ("first", "second", "number")}
    table = Table(io.BytesIO(content), "t.csv", columns, ["first"])
    assert [cells for _, cells in table] == [[first, second, "1.5"]]


def test_encode_csv_keeps_first_cell_exact():
    content = encode_csv(["id", "minutes"], [["a;=1+1", 5]])
    assert list(csv.reader(io.StringIO(content.decode())))[1] == ["a;=1+1", "5"]

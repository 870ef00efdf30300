import io
import json
import re

import pytest
from django.core.management import CommandError, call_command

from tests.inputs.workbooks import build_ods, build_xls, build_xlsx, edit_first_sheet

HEADER = ["rater", "setting", "image", "chose_adversarial"]
# Three raters who each pick the adversarial image in one trial of four.
ROWS = [
    [f"r{rater}", "café", f"i{image}", int(image == 0)] for rater in range(3) for image in range(4)
]
XLSX = build_xlsx({"data": [HEADER, *ROWS]})


def format_csv(header=HEADER, rows=ROWS, delimiter=","):
    return "".join(delimiter.join(map(str, row)) + "\r\n" for row in [header, *rows])


def add_column(heading, values, default=""):
    """Return the table with one more column; `values` holds its cells by row index."""
    rows = [[*row, values.get(index, default)] for index, row in enumerate(ROWS)]
    return format_csv([*HEADER, heading], rows)


@pytest.fixture
def analyze(tmp_path):
    def run_command(content, *options, name="trials.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        stdout = io.StringIO()
        stderr = io.StringIO()
        call_command("analyze", tmp_path / name, "--json", *options, stdout=stdout, stderr=stderr)
        return json.loads(stdout.getvalue()) | {"stderr": stderr.getvalue()}

    return run_command


def get_rates(result):
    return {name: (row["judgements"], row["rate"]) for name, row in result["settings"].items()}


QUESTIONS = ["Your ID", "Which attack?", "Image shown", "Picked"]
IMPORT_IDS = [f'"{{""ImportId"":""QID{index}""}}"' for index in range(4)]
COMMON_FILES = {
    "cp1252.csv": format_csv().encode("cp1252"),
    "utf16.txt": format_csv(delimiter="\t").encode("utf-16"),
    "spaces.txt": format_csv(delimiter=" "),
    "decomposed.csv": format_csv().replace("é", "e\u0301", 3),
    "old.xls": build_xls({"data": [HEADER, *ROWS]}),
    "macros.xlsm": XLSX,
    "open.ods": build_ods({"data": [HEADER, *ROWS]}),
    "web-export.xls": format_csv(delimiter="\t"),
    "qualtrics.csv": format_csv(rows=[QUESTIONS, IMPORT_IDS, *ROWS]),
    "qualtrics.xlsx": build_xlsx(
        {"Sheet0": [[*HEADER, "ResponseId"], [*QUESTIONS, "Response ID"], *ROWS]}
    ),
    "report.xlsx": build_xlsx(
        {"trials": [HEADER, *ROWS], "other_trials": [HEADER, ["r0", "x", "i9", 1]]}
    ),
    "r.csv": add_column("excluded_reason", {}, "NA"),
    "comment.csv": add_column("comment", {2: '"Hard.\nI used fur, eyes, edges, colour, and sky"'}),
    "quoted-word.csv": add_column("comment", {2: '"odd" fur', 5: '13" screen'}),
}


@pytest.mark.parametrize("name", COMMON_FILES)
def test_analyze_reads_common_file_formats(analyze, name):
    assert get_rates(analyze(COMMON_FILES[name], name=name)) == {"café": (12, 0.25)}


@pytest.mark.parametrize(
    ("setting", "encoding"),
    [("D²B ℓ∞ ε=4", "utf-8"), ("Søren", "cp1252"), ("кошка", "cp1251")],
)
def test_analyze_warns_about_detected_encoding(analyze, setting, encoding):
    result = analyze(format_csv().replace("café", setting).encode(encoding))
    assert list(result["settings"]) == [setting]
    assert ("was decoded as" in result["stderr"]) == (encoding != "utf-8")


@pytest.mark.parametrize(
    ("comments", "last_row"),
    [({2: '"odd'}, 13), ({2: '"odd', 5: '"too'}, 7), ({2: '"odd', 3: 'screen of 13"'}, 5)],
)
def test_analyze_rejects_stray_quote_across_rows(analyze, comments, last_row):
    with pytest.raises(CommandError, match=f"row 4: a stray quote .* up to {last_row}"):
        analyze(add_column("comment", comments))


def test_analyze_requires_names_of_multiple_sheets(analyze):
    content = build_xlsx({"May": [HEADER, *ROWS[:4]], "June": [HEADER, *ROWS[4:]]})
    with pytest.raises(CommandError, match=r"'May', 'June'.*--sheet"):
        analyze(content)
    assert get_rates(analyze(content, "--sheet", "May", "--sheet", "June")) == {"café": (12, 0.25)}
    assert get_rates(analyze(content, "--sheet", "June")) == {"café": (8, 0.25)}
    with pytest.raises(CommandError, match="no sheet 'July'"):
        analyze(content, "--sheet", "July")


def test_analyze_warns_about_sheet_without_header(analyze):
    content = build_xlsx({"May": [HEADER, *ROWS[:4]], "June": ROWS[4:], "Empty": []})
    assert "sheet(s) 'June' were not read" in analyze(content)["stderr"]


def test_row_error_names_sheet_and_row_number(analyze):
    sheets = {"May": [HEADER, *ROWS], "June": [[], [], [None, *HEADER], [None, *ROWS[1]]]}
    with pytest.raises(CommandError, match=r"row 4 of sheet 'June'.* in row 3 of sheet 'May'"):
        analyze(build_xlsx(sheets), "--sheet", "May", "--sheet", "June")


DAMAGED_WORKBOOKS = {
    "truncated file": XLSX[:-200],
    "truncated sheet": edit_first_sheet(XLSX, lambda xml: xml[:-301]),
    "row two billion": edit_first_sheet(
        XLSX, lambda xml: re.sub(rb'( r="[A-D]?)13"', rb'\g<1>2000000000"', xml)
    ),
    "last cell": edit_first_sheet(XLSX, lambda xml: xml.replace(b'r="D13"', b'r="XFD1048576"')),
}


@pytest.mark.parametrize("damage", DAMAGED_WORKBOOKS)
def test_analyze_rejects_damaged_workbook(analyze, damage):
    with pytest.raises(CommandError, match=r"trials\.xlsx is damaged"):
        analyze(DAMAGED_WORKBOOKS[damage], name="trials.xlsx")


def test_analyze_reports_all_invalid_rows(analyze):
    invalid_rows = [
        ["", "A", "x", 1],
        ["r", "A", "x", "left"],
        ROWS[0],
        ["NA", "A", "y", 1],
        [1] * 5,
    ]
    with pytest.raises(CommandError) as error:
        analyze(format_csv(rows=ROWS + invalid_rows))
    assert re.findall(r"csv, (rows? [\d, ]+): (\S+ \w+)", str(error.value)) == [
        ("rows 14, 17", "'rater' is"),
        ("row 15", "'left' is"),
        ("row 16", "r0 already"),
        ("row 18", "it has"),
    ]


def test_skip_options_count_skipped_rows(analyze):
    extra_rows = [["r0", "café", "i1", 1], ["", "café", "i1", 1], ["r5", "café", "i1", "NA"]]
    content = format_csv(rows=ROWS + extra_rows)
    result = analyze(content, "--skip-repeated", "--skip-incomplete")
    assert get_rates(result) == {"café": (12, 0.25)}
    assert result["skipped"] == {"repeated judgement": 1, "empty id or choice": 2}


def test_blank_success_excludes_only_its_row(analyze):
    result = analyze(add_column("success", {0: "", 1: 0}, 1))
    successful = result["settings"]["café"]["successful"]
    assert (successful["judgements"], successful["rate"]) == (10, 0.2)
    assert "1 row(s) have no value for 'success'" in result["stderr"]


@pytest.mark.parametrize(
    ("heading", "options", "rate"),
    [
        ("Correct", [], 0.75),
        ("correct", ["--choice-column", "correct"], 0.75),
        ("correct", ["--choice-column", "correct", "--invert"], 0.75),
        ("key_resp.corr", ["--choice-column", "key_resp.corr"], 0.75),
        ("spotted", ["--choice-column", "spotted", "--invert"], 0.75),
        ("incorrect", ["--choice-column", "incorrect"], 0.25),
    ],
)
def test_analyze_inverts_correctness_column(analyze, heading, options, rate):
    result = analyze(format_csv([*HEADER[:3], heading]), *options)
    assert get_rates(result) == {"café": (12, rate)}
    assert ("add --invert" in result["stderr"]) == (rate == 0.25)


def test_one_setting_needs_no_column(analyze):
    content = format_csv().replace("setting,", "").replace("café,", "")
    assert get_rates(analyze(content)) == {"all": (12, 0.25)}
    with pytest.raises(CommandError, match="no column headed 'arm'"):
        analyze(content, "--setting-column", "arm")


@pytest.mark.parametrize("heading", ["Condition", "seting", "attack_name"])
def test_analyze_rejects_unread_setting_column(analyze, heading):
    content = format_csv().replace("setting", heading)
    with pytest.raises(CommandError, match=f"'{heading}' may tell settings apart"):
        analyze(content)
    assert get_rates(analyze(content, "--one-setting", "ours")) == {"ours": (12, 0.25)}


def test_analyze_rejects_unknown_baseline(analyze):
    with pytest.raises(CommandError, match=r"baseline 'tea' is not a setting .* Use one of café"):
        analyze(format_csv(), "--baseline", "tea")


def test_analyze_never_overwrites_its_input(analyze, tmp_path):
    with pytest.raises(CommandError, match="would replace the input"):
        analyze(format_csv(), "--out", tmp_path, "--overwrite", name="raters.csv")
    assert [path.name for path in tmp_path.iterdir()] == ["raters.csv"]

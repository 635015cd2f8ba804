import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from slapline.fingers import Hand
from slapline.formats.manifest import Row, read_manifest, tidy_subject, write_manifest
from slapline.inputs.assignment import Assignment
from slapline.slaps import Declaration
from tests.formats.samples import refusal, workbook, workbook_with_stray_cell

CLEAN = 'file,subject,age_group,hand,absent\nday1/é.png,José,adult,right,"4,5"\nb.wsq,007,,,\n'
ROWS = [
    Row("day1/é.png", "José", "adult", declared=Declaration(Hand.RIGHT, frozenset({4, 5}))),
    Row("b.wsq", "007"),
]
SHEET = [
    ["Enrolments"],
    [],
    ["File", "Subject", "Age group", "Hand", "Absent"],
    ["day1/é.png", "José", "adult", 13, "4 5"],
]


def rows_of(data):
    return list(read_manifest(data).rows)


@pytest.mark.parametrize(
    "data",
    [
        *(CLEAN.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252")),
        *(CLEAN.replace("\n", end).encode() for end in ("\r\n", "\r", "\n\n,,,,\n")),
        CLEAN.replace("é", "e\u0301").encode(),
        pytest.param(workbook([["Notes"]], [*SHEET, ["b.wsq", "007"]]), id="xlsx"),
        pytest.param(workbook_with_stray_cell([*SHEET, ["b.wsq", "007"]], "H50000"), id="xlsx with a stray cell"),
        f"Enrolments, March\n\n{CLEAN}".encode(),
        "sep=;\nFile name;Subject;Age Group;Hand;Absent fingers;\nday1\\é.png;José;Adult;R;4,5;\nb.wsq;007\n".encode(),
        "absent\tnote\tFILE\tsubject\tage group\thand\nright ring; 5.0\tx\t day1/é.png \tJosé\tadult\t13\n"
        "-\t\t./b.wsq\t007\tN/A\t\n".encode(),
    ],
)
def test_it_reads_the_same_however_it_was_saved(data):
    assert rows_of(data) == ROWS


@given(st.lists(st.sampled_from(["Çelik", "Åsa", "ß", "€", "Ōno", "张三", "S1"]), min_size=1, max_size=3))
@example(["S0", "Çelik"])
def test_utf_8_is_never_taken_for_another_encoding(subjects):
    text = "file,subject\r\n" + "".join(f"{number}.png,{subject}\r\n" for number, subject in enumerate(subjects))
    assert [row.subject for row in rows_of(text.encode())] == subjects


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("file,hand\na,both", "line 2, 'both' is not a hand"),
        ("file,absent\na,11", "'11' is not a list of fingers"),
        ("file,absent\na,4.5", "'4.5' is not a list of fingers"),
        ("file,absent\na,4,5", "more cells than the header"),
        ("file,subject\na,1.23E+15", "rounded"),
        ('file,subject\na,"1\nb,2\n', "stray quote"),
        ("file,subject\n,1", "not named"),
        ("file,path,hand\na,b,left", "Two of its columns"),
        ("a.png,left", "no header"),
        ("PK\3\4\0\0\0", "not an .xlsx workbook"),
        ("\0\1\2\3\0\0\0", "not a text file"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(text, cause):
    assert cause in refusal(rows_of, text.encode()).message


def test_a_far_stray_cell_is_named_before_the_sheet_fills_the_memory():
    message = refusal(rows_of, workbook_with_stray_cell(SHEET, "XFD1048576")).message
    assert "row 1,048,576 and column 16,384" in message


@pytest.mark.parametrize(
    ("subject", "encoding"),
    [("Петров Сергей", "cp1251"), ("王小明", "gbk"), ("山田太郎", "shift_jis"), ("Muñoz", "cp1252")],
)
def test_another_code_page_is_read_and_named(subject, encoding):
    manifest = read_manifest(f"file,subject\r\na.png,{subject}\r\n".encode(encoding))
    assert [row.subject for row in manifest.rows] == [subject]
    assert manifest.code_page


def test_short_names_are_subjects_and_placeholders_are_not():
    cells = ["Na", "Nan", "Null", " A  B ", "NA", "NaN", "n/a", "Unknown", "-"]
    assert [tidy_subject(cell) for cell in cells] == ["Na", "Nan", "Null", "A B", *[None] * 5]


def test_a_workbook_is_refused_where_it_is_ambiguous():
    table = [["file", "subject"], ["a.png", "S1"]]
    assert "both have such a table" in refusal(rows_of, workbook(table, table)).message
    assert "rounded" in refusal(rows_of, workbook([table[0], ["a.png", 1234567890123456789]])).message
    assert "line 4" in refusal(rows_of, workbook([[], [], ["", "file", "hand"], ["", "a", "up"]])).message


def assigned(names, manifests, above=()):
    """Each file's subject, or "?" if it is in doubt."""
    assignment = Assignment(names, above)
    for folder, rows in manifests.items():
        assignment.add("m.csv", folder, f"file,subject\n{rows}".replace(" ", "\n").encode())
    verdicts = assignment.settle()
    return [getattr(verdicts[name], "subject", "?") if name in verdicts else None for name in names]


@pytest.mark.parametrize(
    ("source", "subject"),
    [
        ("day1/a.png", "1"),
        ("x.zip/day2/a.png", "2"),
        ("b.png", "3"),
        ("deep/c.wsq", "4"),
        ("DAY1/A.PNG", "1"),
        ("d.png", "5"),
        ("D.png", "6"),
        ("day3/a.png", None),
        ("a.png", "?"),
    ],
)
def test_a_file_finds_its_row(source, subject):
    assert assigned([source], {"": "day1/a.png,1 day2/a.png,2 C:\\scans\\b.png,3 c,4 d.png,5 D.png,6"}) == [subject]


@pytest.mark.parametrize(
    ("names", "manifests", "subjects"),
    [
        ("a/1.png a/b/1.png", {"a": "1.png,S1", "a/b": "1.png,S2"}, ["S1", "S2"]),
        ("day1/a.png day2/b.png", {"day2": "a.png,S2 b.png,S2"}, [None, "S2"]),
        ("day1/a.png day2/a.png", {"day2": "day1/a.png,S1 ../a.png,S1"}, [None, None]),
        ("day2/a.png day2/b.png", {"day2": "day2/a.png,S1 D:\\x\\b.png,S2"}, ["S1", "S2"]),
        ("x/a.png y/a.png", {"": "a.png,S1", "y": "a.png,S2"}, ["S1", "S2"]),
        ("day1/a.png day1/a.wsq", {"": "a,S1"}, ["S1", "S1"]),
        ("day1/a.png day2/a.png", {"": "a,S1"}, ["?", "?"]),
        ("old/a.png a.png b.png x.zip/b.png", {"": "a.png,1 x.zip/b.png,2"}, [None, "1", None, "2"]),
        ("a.png b.png", {"": "a.png,1 a.png,2 b.png,3 b.png,3"}, ["?", "3"]),
    ],
)
def test_the_rule(names, manifests, subjects):
    assert assigned(names.split(), manifests) == subjects


def test_a_row_for_another_folder_does_not_fit_where_the_inputs_own_folder_is_known():
    rows = {"": "day1/a.png,1 day2/a.png,2 day1/b.png,3"}
    assert assigned(["a.png", "b.png"], rows, above=["scans", "day2"]) == ["2", None]


@pytest.mark.parametrize("subject", ["=1+1", "+49 30", "a;-b", "'t Hart"])
def test_a_written_manifest_is_safe_for_spreadsheets_and_reads_back(subject):
    rows = [*ROWS, Row("-a.png", subject)]
    assert b",=" not in write_manifest(rows) and rows_of(write_manifest(rows)) == rows

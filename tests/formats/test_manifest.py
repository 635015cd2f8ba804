import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from slapline.fingers import Hand
from slapline.formats.manifest import Row, read_manifest, write_manifest
from slapline.slaps import Declaration
from tests.formats.samples import refusal

CLEAN = 'file,subject,age_group,hand,absent\nday1/é.png,José,adult,right,"4,5"\nb.wsq,007,,,\n'
ROWS = [
    Row("day1/é.png", "José", "adult", declared=Declaration(Hand.RIGHT, frozenset({4, 5}))),
    Row("b.wsq", "007"),
]


@pytest.mark.parametrize(
    "data",
    [
        *(CLEAN.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252")),
        *(CLEAN.replace("\n", end).encode() for end in ("\r\n", "\r", "\n\n,,,,\n")),
        CLEAN.replace("é", "e\u0301").encode(),
        f"Enrolments, March\n\n{CLEAN}".encode(),
        "sep=;\nFile name;Subject;Age Group;Hand;Absent fingers;\nday1\\é.png;José;Adult;R;4,5;\nb.wsq;007\n".encode(),
        "absent\tnote\tFILE\tsubject\tage group\thand\nright ring; 5.0\tx\t day1/é.png \tJosé\tadult\t13\n"
        "-\t\t./b.wsq\t007\tN/A\t\n".encode(),
    ],
)
def test_it_reads_the_same_however_it_was_saved(data):
    assert read_manifest(data).rows == ROWS


@given(st.lists(st.sampled_from(["Çelik", "Åsa", "ß", "€", "Ōno", "张三", "S1"]), min_size=1, max_size=3))
@example(["S0", "Çelik"])
def test_utf_8_is_never_taken_for_another_encoding(subjects):
    text = "file,subject\r\n" + "".join(f"{number}.png,{subject}\r\n" for number, subject in enumerate(subjects))
    assert [row.subject for row in read_manifest(text.encode()).rows] == subjects


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("file,hand\na,both", "line 2, 'both' is not a hand"),
        ("file,absent\na,11", "'11' is not a list of fingers"),
        ("file,absent\na,4.5", "'4.5' is not a list of fingers"),
        ("file,absent\na,4,5", "more cells than the header"),
        ("file,subject\na,1.23E+15", "rounded"),
        ("file,subject\na,1\na,2", "Lines 2 and 3"),
        ('file,subject\na,"1\nb,2\n', "stray quote"),
        ("file,subject\n,1", "not named"),
        ("file,path,hand\na,b,left", "Two of its columns"),
        ("a.png,left", "no header"),
        ("PK\3\4\0\0\0", "not a text file"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(text, cause):
    assert cause in refusal(read_manifest, text.encode()).message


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
    ],
)
def test_a_file_finds_its_row(source, subject):
    manifest = read_manifest(b"file,subject\nday1/a.png,1\nday2/a.png,2\nC:\\scans\\b.png,3\nc,4\nd.png,5\nD.png,6")
    row = manifest.find(source)
    assert (row and row.subject) == subject


def test_a_file_that_fits_two_rows_is_refused():
    manifest = read_manifest(b"file,subject\nday1/a.png,1\nday2/a.png,2")
    assert "both fit a.png" in refusal(manifest.find, "a.png").message


def test_one_subject_is_not_given_to_files_of_two_folders():
    manifest = read_manifest(b"file,subject,hand\na,1,\nleft.png,,left")
    assert [row.subject for row in manifest.assign(["day1/a.png", "day1/a.wsq"]).values()] == ["1", "1"]
    first, second, *lefts = manifest.assign(["day1/a.png", "day2/a.png", "day1/left.png", "day2/left.png"]).values()
    assert first == second and "several folders" in first.message
    assert lefts == [manifest.rows[1]] * 2


def test_a_row_that_names_an_input_is_for_that_one_alone():
    manifest = read_manifest(b"file,subject\na.png,1\nx.zip/b.png,2")
    rows = manifest.assign(["old/a.png", "a.png", "b.png", "x.zip/b.png"]).values()
    assert [row and row.subject for row in rows] == [None, "1", None, "2"]


@pytest.mark.parametrize("subject", ["=1+1", "+49 30", "a;-b", "'t Hart"])
def test_a_written_manifest_is_safe_for_spreadsheets_and_reads_back(subject):
    rows = [*ROWS, Row("-a.png", subject)]
    assert b",=" not in write_manifest(rows) and read_manifest(write_manifest(rows)).rows == rows

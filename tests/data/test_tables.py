import pytest
from hypothesis import given
from hypothesis import strategies as st

from gesturetorch.data import read_boxes, read_labels, write_boxes
from gesturetorch.data.tables import file_key, read_names, table_writer

HEADER = "file,x0,y0,x1,y1\n"


def table(tmp_path, text, encoding="utf-8"):
    (tmp_path / "t.csv").write_bytes(text.encode(encoding))
    return tmp_path / "t.csv"


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "a/é.jpg,1.5,2,30,1040\n",
        "\ufefffile,x0,y0,x1,y1\r\na/é.jpg,1.5,2,30,1040\r\n",
        "file;x0;y0;x1;y1\na\\é.jpg;1,5;2;30,0;1.040,0",
        "sep=;\nfile;x0;y0;x1;y1\n./a/e\u0301.jpg;1.5;2;30;1\u00a0040",
        HEADER + 'a/é.jpg,"1,5",2,30,1040',
        "Y1\tX1\tNote\tY0\tX0\tFile\n1040\t30\tx\t2\t1.5\ta/é.jpg",
        'My "boxes",,,,\n\n File , X0,Y0,X1,Y1\n,,,,\n\n a/é.jpg , 1.5, 2, 30, 1040,\nb.jpg,,,,\n',
        "filename,xmin,ymin,xmax,ymax\ra/é.jpg,1.5,2,30,1040\r",
        (HEADER + "a/é.jpg,1.5,2,30,1040\n") * 2,
    ],
)
def test_boxes_as_spreadsheets_save_them(tmp_path, text):
    assert read_boxes(table(tmp_path, text)) == {"a/é.jpg": (1.5, 2, 30, 1040)}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,x,y,w,h\n", "lacks x0, y0, x1, y1"),
        ("", "needs a header"),
        ("file,x0,x0,y0,x1,y1\n", "two columns for x0"),
        ("title\n" + HEADER + "a.jpg,1,2,three,4", "line 3: x1 is 'three', not a number"),
        (HEADER + "a.jpg,1,2,3", "line 2: y1 is ''"),
        (HEADER + "a.jpg,1,2,nan,4", "not a number"),
        (HEADER + "a.jpg,1,5,2,30,40", "6 cells for 5 columns"),
        (HEADER + 'a.jpg,1,2,"1,024",4', "ambiguous"),
        ("file;x0;y0;x1;y1\na.jpg;1;2;1.024;4", "ambiguous"),
        (HEADER + "a.jpg,0.1,0.2,0.5,0.9", "in pixels"),
        ('file,x0,y0,x1,y1,note\na.jpg,1,2,3,4,"dark\nb.jpg,1,2,3,4,', "check its quotes"),
        (HEADER + ",1,2,3,4", "name is missing"),
        (HEADER + "a.jpg,1,2,3,4\na.jpg,1,2,3,5", "line 3: a.jpg already has a different row"),
    ],
)
def test_faults_name_their_cause(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        read_boxes(table(tmp_path, text))


@pytest.mark.parametrize("padding", [0, 10_000])
def test_another_encoding_is_explained(tmp_path, padding):
    with pytest.raises(ValueError, match="save it as 'CSV UTF-8'"):
        read_boxes(table(tmp_path, HEADER + "\n" * padding + "é.jpg,1,2,3,4", "cp1252"))


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    write_boxes(tmp_path / "t.csv", {"=1+1.jpg": (-1, 2, 3, 4)})
    assert (tmp_path / "t.csv").read_text() == HEADER + "'=1+1.jpg,-1,2,3,4\n"


@given(st.text("=+-@'\",;a1\n", min_size=1).map(str.strip).filter(bool))
def test_any_text_reads_back(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "labels.csv"
    with table_writer(path, ["file", "label"]) as write:
        write([text, text])
    assert read_labels(path) == {file_key(text): text}


def test_unusual_file_names_round_trip_as_utf8(tmp_path):
    names = ["caf\udce9.jpg", "a.jpg", " a.jpg", " =a.jpg", "back\\slash.jpg"]
    boxes = {name: (0, 0, 5, 5 + index) for index, name in enumerate(names)}
    write_boxes(tmp_path / "t.csv", boxes)
    assert "caf\\udce9.jpg" in (tmp_path / "t.csv").read_text("utf-8")
    assert read_names(tmp_path / "t.csv") == names
    assert read_boxes(tmp_path / "t.csv") == {file_key(name): box for name, box in boxes.items()}

"""Each file is read as a training table, and compared with what was written into it."""

import bz2
import csv
import gzip
import io
import json
import lzma
import pickle
from compression import zstd
from decimal import Decimal
from types import SimpleNamespace

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from systems import WINDOWS

from nearkin import TableEncoder
from nearkin.tables.block import Reading
from nearkin.tables.columns import Choice, completed_layout
from nearkin.tables.formats import delimited
from nearkin.tables.training import TrainingTable

CLEAN = "a,b,kind\n1.5,2,x\n3,-4.25,y\n5,6,x\n"
X, Y = [[1.5, 2], [3, -4.25], [5, 6]], ["x", "y", "x"]
TENSORS = np.reshape(X, (3, 2, 1))
ARFF = """% Made by hand
@RELATION trial
@attribute  a	integer
@attribute 'b' REAL [-5, 9]
@attribute kind {x, 'y'}
@data
1.5, 2, x
% and so on
3,-4.25,'y'
{0 5, 1 6}
"""
JSON_LINES = "".join(
    json.dumps({"a": a, "b": b, "kind": kind}) + "\n" for (a, b), kind in zip(X, Y, strict=True)
)
ROWS = [["a", "b", "kind"], [1.5, 2, "x"], [3, -4.25, "y"], [5, 6, "x"]]


def read_encoded(path, choice, reading):
    table = TrainingTable(str(path), choice, reading, "classify")
    encoder = TableEncoder(numbers="filled")
    features = encoder.fit_transform(table.X)
    layout = completed_layout(encoder.schema_, table.layout)
    return SimpleNamespace(X=features, y=table.y, layout=layout, gaps=encoder.gaps_)


@pytest.fixture
def read(tmp_path):
    def read(content, label="kind", ids=(), ignore=(), name="table.csv", **reading):
        path = tmp_path / name
        if content is not None:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_encoded(path, Choice(label, ids, ignore), Reading(**reading))

    return read


def parquet(**columns):
    pq.write_table(pa.table(columns), file := io.BytesIO())
    return file.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def with_stray_cell(cell, value="x"):
    book = openpyxl.load_workbook(io.BytesIO(workbook(data=ROWS)))
    book["data"][cell].value, book["data"][cell].number_format = value, "0.00"
    book.save(file := io.BytesIO())
    return file.getvalue()


def arrow(open_writer):
    table = pa.table({"a": [1.5, 3, 5], "b": [2, -4.25, 6], "kind": Y})
    with open_writer(file := io.BytesIO(), table.schema) as writer:
        writer.write_table(table, max_chunksize=2)
    return file.getvalue()


def npz():
    np.savez(file := io.BytesIO(), X=X)
    return file.getvalue()


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


SAME_TABLE = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": 'a,b,kind\n"1,5",2,x\n3,"-4,25",y\n5,6,x\n',
    "aligned": "   a      b  kind\n 1.5      2  x\n   3  -4.25  y  \n   5\t6  x\n",
    "doubled tabs": "a\tb\tkind\n1.5\t2\tx\n3\t\t-4.25\ty\n5\t6\tx\n",
    "spaces around cells": CLEAN.replace(",", " , "),
    "all quoted": '"a", "b", "kind"\n"1.5", "2", "x"\n"3", "-4.25", "y"\n"5", "6", "x"\n',
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n  \n"),
    "rows of commas": CLEAN.replace("y\n", "y\n,,\n") + ",,\n,,\n",
    "padded title": "Assay of May,,\n,,\n" + CLEAN,
    "export details": "sep=,\nRows,3\n# made by hand\n" + CLEAN,
    "group names": "Size,Size,\n" + CLEAN,
    "separator after each row": CLEAN.replace("\n", ",\n"),
    "separator after data rows": CLEAN.replace("\n", ",\n").replace("kind,", "kind"),
    "other spellings": "a,b,KIND\n15E-1,+2,x\n3.,\u22124.25,y\n05,6.0,x\n",
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zstandard": zstd.compress(CLEAN.encode()),
    "arff": ARFF,
    "json lines": JSON_LINES,
    "json lines of vectors": "\n\n".join(
        json.dumps({"v": v, "kind": k}) for v, k in zip(X, Y, strict=True)
    ),
    "arrow file": arrow(pa.ipc.new_file),
    "arrow stream": arrow(pa.ipc.new_stream),
    "gzipped arrow": gzip.compress(arrow(pa.ipc.new_file)),
    "parquet": parquet(a=[1.5, 3, 5], b=[2, -4.25, 6], kind=pa.array(Y).dictionary_encode()),
    "parquet of text": parquet(a=["1.5", "3", "5"], b=list(map(Decimal, [2, -4.25, 6])), kind=Y),
    "parquet lists": parquet(vector=X, kind=Y),
    "parquet fixed lists": parquet(vector=pa.array(X, pa.list_(pa.float32(), 2)), kind=Y),
    "parquet tensors": parquet(v=pa.FixedShapeTensorArray.from_numpy_ndarray(TENSORS), kind=Y),
    "parquet lists of lists": parquet(vector=TENSORS.tolist(), kind=Y),
    "npy tensors": npy(
        np.array([*zip(TENSORS, Y, strict=True)], [("v", "f8", (2, 1)), ("kind", "U1")])
    ),
    "xlsx with a far style": with_stray_cell("XFD1048576", None),
    "xlsx": workbook(data=ROWS),
    "xlsx among notes": workbook(notes=[["Read me"]], data=[["Title"], [], *ROWS], end=[["Bye"]]),
    "xlsx beside a summary": workbook(summary=[["Cases", 3], ["Labels", 2]], data=ROWS),
    "npy records": npy(np.rec.fromrecords(ROWS[1:], names=ROWS[0])),
}


@pytest.mark.parametrize("name", SAME_TABLE)
def test_every_way_of_saving_gives_the_same_table(read, name):
    table = read(SAME_TABLE[name])
    assert (table.X.tolist(), table.y.tolist(), table.layout.carried) == (X, Y, [])


@pytest.mark.parametrize(
    "content",
    [
        "1.5,2,7\n3,-4.25,8\n5,6,7\n",
        "# a b kind\n1.5 2 7\n3 -4.25 8\n5 6 7\n",
        "1,5;2;7\n3;-4,25;8\n5;6;7\n",
        npy(np.column_stack([X, [7, 8, 7]])),
        npy(np.asfortranarray(np.column_stack([X, [7, 8, 7]]), ">f4")),
    ],
    ids=range(5),
)
def test_without_a_header_every_row_is_data(read, content):
    table = read(content, "3")
    assert (table.X.tolist(), table.y.tolist()) == (X, ["7", "8", "7"])


def test_a_header_of_numbers_is_known_by_the_label(read):
    table = read("400,402,kind\n1.5,2,x\n3,-4.25,y\n5,6,x\n")
    assert (table.X.tolist(), list(table.layout.features)) == (X, ["400", "402"])


@pytest.mark.parametrize("index", [True, False])
def test_the_default_header_of_pandas_is_not_a_row(read, index):
    table = read(pd.DataFrame(np.column_stack([X, [7, 8, 7]])).to_csv(index=index), "2")
    assert (table.X.tolist(), table.y.tolist()) == (X, ["7.0", "8.0", "7.0"])


def test_a_first_row_that_happens_to_count_is_data(read):
    assert read("0,1,2\n3,4,5\n6,7,8\n", "3").X.tolist() == [[0, 1], [3, 4], [6, 7]]


@pytest.mark.parametrize("note", ["lot 1 2 3", "1|2|3|4", "1;2;3;4"])
def test_numbers_inside_text_do_not_set_the_delimiter(read, note):
    assert read(f"note,a,kind\n{note},1,x\n{note},9,y\n").X.tolist() == [[1], [9]]


@pytest.mark.parametrize("last", ["1.6", "1,6"])
def test_a_fraction_after_many_whole_numbers_is_kept(read, last):
    table = read("a;kind\n" + "1;x\n" * 400_000 + f"{last};y\n")
    assert (len(table.X), table.X[-1, 0]) == (400_001, 1.6)


def test_labels_stay_as_typed(read):
    labels = ["01", "1", "1.1", "1.10", "NA", "T", "yes"]
    assert read("a,kind\n" + "".join(f"5,{label}\n" for label in labels)).y.tolist() == labels


def test_typed_integer_labels_stay_integers(read):
    for labels in (np.array([2**60 + 1, -3]), np.array([2**64 - 1, 1], np.uint64)):
        assert read(parquet(a=[1, 2], kind=labels)).y.tolist() == labels.tolist()


def test_an_accent_is_one_label_however_it_is_stored(read):
    assert read("a,kind\n1,e\u0301\n2,é\n3,é\n").y.tolist() == ["é"] * 3


def test_missing_values_take_the_median(read):
    table = read("a,b,kind\n?,1,x\nNA,1,x\n,1,x\nn/a,1,x\n1,1,x\n2,1,x\n9,NaN,y\n")
    assert table.X.tolist() == [[2, 1]] * 4 + [[1, 1], [2, 1], [9, 1]]
    assert table.gaps == {"a": 4, "b": 1}


def test_a_missing_vector_or_element_takes_the_medians(read):
    table = read(parquet(vector=[None, [1, None], [3, 4], []], kind=list("xyxy")))
    assert table.X.tolist() == [[2, 4], [1, 4], [3, 4], [2, 4]]


@pytest.mark.parametrize(
    ("cells", "decimal", "values"),
    [
        (["1,234.5", "1,234"], None, [1234.5, 1234]),
        (["1.234,5", "1.234"], None, [1234.5, 1234]),
        (["1\u00a0234,5", "1,234"], None, [1234.5, 1.234]),
        (["0.5", "1.234"], None, [0.5, 1.234]),
        (["1,234", "7"], ",", [1.234, 7]),
        (["1,234", "7"], ".", [1234, 7]),
        (["TRUE", "false"], None, [1, 0]),
    ],
)
def test_numbers_are_read_by_the_mark_that_the_file_shows(read, cells, decimal, values):
    text = "a;kind\n" + "".join(f"{cell};x\n" for cell in cells)
    assert read(text, decimal=decimal).X.ravel().tolist() == values


def test_ids_and_text_are_not_features(read):
    text = ",ID,name,batch,note,a,void,kind\n0,7,ann,1,5,1.5,,x\n1,8,bob,2,6,2.5,,y\n"
    layout = read(text, ids=("batch",), ignore=("note",)).layout
    assert layout.carried == ["column 1", "ID", "name", "batch"]
    assert (layout.features, layout.unused) == ({"a": 1}, ["note", "void"])


REFUSED = {
    r"line 5 has 4 fields, but the header on line 1 has 3": CLEAN + "1,2,x,9\n1,2,x,9\n",
    r"line 3 has 2 fields": CLEAN.replace("3,-4.25", "3"),
    r"line 2 has 4 fields, but the header on line 1": "a,b,kind\nx,1,2,3\nx,4,5,6\n",
    r"line 7 has 1 field,": "Region 1\n" + CLEAN + "\nRegion 2\n" + CLEAN,
    r'line 5, column "a": "a" is not a finite number': CLEAN + CLEAN,
    r'line 2, column "a": "mm"': CLEAN.replace("kind\n", "kind\nmm,mm,-\n"),
    r'line 6, column "b": "n.d." is not': CLEAN + "\n1,n.d.,x\n",
    r'line 7, column "b": "inf" is not': CLEAN + '1,2,"two\nlines"\n1,inf,x\n',
    r'line 2, column "a": "1,234" can be read in two ways.*--decimal': "a\tkind\n1,234\tx\n",
    r'line 2: "1.234" can be read in two ways': "a;kind\n1.234;x\n7;y\n",
    r"line 3: a quote is not closed": CLEAN.replace("y", '"y'),
    r"line 4: a quote is not closed": CLEAN[:-2] + '"x\n',
    r'line 5, column "kind" has no label': CLEAN + "9.5,3.75,\n",
    r'2 columns named "a"': CLEAN.replace("b", "a"),
    r'no column "kind". Its columns are "a", "b", "sort"': CLEAN.replace("kind", "sort"),
    r"no header, so give a position": "1,2,x\n3,4,y\n",
    r"no column to use as a feature": "kind\nx\ny\n",
    r"is empty": "\n\n",
    r"no rows": "a,b,kind\n",
    r"not utf-8 text. Pass --encoding": CLEAN.replace("x", "é").encode("cp1252"),
    r"--encoding with": CLEAN.encode("utf-16"),
    r"cannot be read: Compressed file ended": gzip.compress(CLEAN.encode())[:-9],
    r"cannot be read: .*Parquet": SAME_TABLE["parquet"][:-20],
    r"cannot be read: ": SAME_TABLE["xlsx"][:-200],
    r"cannot be read: its 640 bytes do not make": npy(np.eye(9))[:-8],
    r"not object": npy(np.array([[1, None]])),
    r'row 2, column "vector" holds 1 values, not 2': parquet(vector=[[1, 2], [3]], kind=["x", "y"]),
    r'row 2, column "a": "inf"': parquet(a=[1, np.inf], kind=["x", "y"]),
    r'row 7, column "b": "n.d."': workbook(data=[[], [], *ROWS, [1, "n.d.", "x"]]),
    r'sheet "data" reaches to cell XFD5000, .*stray': with_stray_cell("XFD5000"),
    r"reaches to cell Z1048576": with_stray_cell("Z1048576"),
    r"reaches to cell XFD1048576": with_stray_cell("XFD1048576"),
    r"line 9 is not valid ARFF: bad nominal value": ARFF.replace("25,'y'", "25,z"),
    r"line 7 is not valid ARFF: bad data format": ARFF.replace("2, x", "2, x, 8"),
    r"line 2 is not one whole JSON object": JSON_LINES.replace('"y"}', '"y"'),
    r'line 2, column "b": "n.d." is not': JSON_LINES.replace("-4.25", '"n.d."'),
    r"line 3 is not valid svmlight": "1 1:2\n\n0 2:1 1:1\n1 1:3\n",
    r"does not read: JSON,": json.dumps([{"a": 1}], indent=1),
    r"does not read: HDF5": b"\x89HDF\r\n\x1a\n" + bytes(99),
    r"does not read: Python's pickle": pickle.dumps(X),
    r"does not read: R's": gzip.compress(b"X\n\0\0\0\3"),
    r"does not read: HTML": "<!DOCTYPE html><title>Sign in</title>",
    r"is numpy's npz": npz(),
    r"Orange's format": "a\tb\tkind\nc\tc\tx y\n\t\tclass\n1\t2\tx\n3\t4\ty\n",
    r"several tables. Pass --sheet": workbook(may=ROWS, june=ROWS),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_faulty_table_is_refused_with_the_cause(read, message):
    with pytest.raises(ValueError, match=f"table.csv.*{message}"):
        read(REFUSED[message])


@pytest.mark.parametrize("n_rows", [0, 3, 50_000])
def test_an_endless_line_is_refused_before_its_end(read, n_rows):
    rows = gzip.compress(b"1.5,2,x\n" * n_rows)
    billion_zeros = gzip.compress(bytes(10**6)) * 1000
    with pytest.raises(
        ValueError, match=f"line {n_rows + 1} is longer than the limit of 16,777,216"
    ):
        read(rows + billion_zeros + b"damage that is never reached")


def test_a_line_of_too_many_fields_is_refused(read):
    with pytest.raises(ValueError, match=r"2,000,001 fields in .*table.csv, line 2"):
        read("a,kind\n" + "1," * 2_000_000)


def test_a_long_cell_is_read(read):
    table = read(f'a,note,kind\n1,"{"word" * 50_000}\nend",x\n2,short,y\n')
    assert table.X.tolist() == [[1], [2]]


def test_a_stray_cell_does_not_spoil_the_other_sheets(read):
    book = openpyxl.load_workbook(io.BytesIO(workbook(notes=[["Read me"]], data=ROWS)))
    book["notes"]["XFD5000"] = "x"
    book.save(file := io.BytesIO())
    assert read(file.getvalue(), sheet="data").X.tolist() == X


@pytest.mark.parametrize("order", "CF")
def test_an_array_is_read_across_block_edges(read, monkeypatch, order):
    monkeypatch.setattr("nearkin.tables.block.BLOCK_ROWS", 4)
    array = np.arange(30).reshape(10, 3)
    assert read(npy(np.asarray(array, order=order)), "3").X.tolist() == array[:, :2].tolist()


def test_a_flipped_bit_fails_the_page_checksum(read):
    table, file = pa.table({"a": [1.5, 1234.5], "kind": ["x", "y"]}), io.BytesIO()
    pq.write_table(table, file, compression="none", write_page_checksum=True)
    damaged = bytearray(file.getvalue())
    damaged[damaged.index(np.float64(1234.5).tobytes()) + 6] ^= 1
    with pytest.raises(ValueError, match=r"cannot be read: .*checksum"):
        read(bytes(damaged))


@pytest.mark.parametrize("name", ["lake", "lake/set", "lake/set/data"])
@pytest.mark.parametrize(
    ("form", "log"),
    [
        ("Delta Lake", "_delta_log/00000000000000000000.json"),
        ("Hudi", ".hoodie/hoodie.properties"),
        ("Iceberg", "metadata/v1.metadata.json"),
        ("Paimon", "snapshot/snapshot-1"),
    ],
)
def test_a_folder_that_keeps_deleted_rows_is_refused(read, tmp_path, name, form, log):
    for path, content in {log: b"{}", "data/part.parquet": SAME_TABLE["parquet"]}.items():
        (tmp_path / "lake/set" / path).parent.mkdir(parents=True)
        (tmp_path / "lake/set" / path).write_bytes(content)
    with pytest.raises(ValueError, match=f"set is a table in the {form} format"):
        read(None, name=name)


@pytest.mark.parametrize("delimiter", ", \t")
def test_a_header_that_is_one_short_leaves_room_for_row_names(read, delimiter):
    text = '"a","b","kind"\n"140",1.5,2,"x"\n"141",3,-4.25,"y"\n"150",5,6,"x"\n'
    table = read(text.replace(",", delimiter))
    assert (table.X.tolist(), table.y.tolist(), table.layout.carried) == (X, Y, ["column 1"])


@pytest.mark.parametrize(("header", "label"), [("", "1"), ("kind,cap,smell\n", "kind")])
def test_a_table_of_words_keeps_its_first_row_with_a_header_or_without(read, header, label):
    table = read(header + "p,x,foul\ne,b,nice\ne,x,nice\np,b,foul\n", label)
    assert table.y.tolist() == list("peep")


def test_svmlight_stays_sparse_across_blocks_of_different_widths(read, monkeypatch):
    monkeypatch.setattr("nearkin.tables.formats.lines.BLOCK_CHARACTERS", 1)
    table = read("# made by hand\n+1 qid:7 2:0.5\n-1\n-1 1:3 4:-2 # note\n+1 3:1\n", "1")
    assert list(table.layout.features) == [f"feature {index}" for index in (1, 2, 3, 4)]
    assert table.X.toarray().tolist() == [[0, 0.5, 0, 0], [0] * 4, [3, 0, 0, -2], [0, 0, 1, 0]]
    assert table.y.tolist() == ["1", "-1", "-1", "1"]


def test_a_nominal_attribute_is_a_category_though_its_levels_are_numbers(read):
    head = "@relation r\n@attribute code {1,2}\n@attribute day date 'yyyy-MM-dd'\n"
    head += "@attribute kind {x,y}\n@data\n"
    table = read(head + "1,2020-01-01,x\n2,2020-01-02,y\n1,2020-01-03,x\n2,?,y\n")
    assert (table.X.tolist(), table.layout.carried) == ([[1, 0], [0, 1]] * 2, ["day"])


def test_a_key_that_a_json_line_lacks_is_a_gap(read, monkeypatch):
    monkeypatch.setattr("nearkin.tables.formats.lines.BLOCK_CHARACTERS", 1)
    table = read('{"a": 1, "kind": "x"}\n{"kind": "y", "b": 4, "a": 2}\n{"b": 6, "kind": "x"}')
    assert table.X.tolist() == [[1, 5], [2, 4], [1.5, 6]]


def test_the_files_of_a_folder_may_differ_in_types_and_decimal_marks(read, tmp_path):
    (tmp_path / "set").mkdir()
    files = [b"a;kind\n0,5;x\n1.250;y\n", b"a,kind\n1.250,x\n0.5,y\n", parquet(a=[7], kind=["x"])]
    for position, content in enumerate(files):
        (tmp_path / "set" / str(position)).write_bytes(content)
    assert read(None, name="set").X.ravel().tolist() == [0.5, 1250, 1.25, 0.5, 7]


@pytest.mark.parametrize("name", ["parquet lists", "arrow stream"])
def test_any_damaged_byte_gives_a_table_or_a_clear_error(read, name):
    """Among these are sizes that no memory holds, and counts on which Arrow would abort."""
    whole, n_refused = SAME_TABLE[name], 0
    for at in range(4, min(len(whole), 560)):
        try:
            read(whole[:at] + bytes([whole[at] ^ 0x10]) + whole[at + 1 :])
        except ValueError as error:
            n_refused += "cannot be read" in str(error)
    assert n_refused > 50


@pytest.mark.parametrize(("offset", "value"), [(6, 255), (8, 1), (10, 99)])
def test_a_workbook_in_an_unknown_kind_of_zip_is_refused(read, offset, value):
    """The zip's directory gives the sheet a later version, a password or another compression."""
    content = bytearray(SAME_TABLE["xlsx"])
    content[content.rindex(b"xl/worksheets/sheet1.xml") - 46 + offset] = value
    with pytest.raises(ValueError, match="cannot be read"):
        read(bytes(content))


def test_a_short_first_row_is_not_taken_for_a_title(read):
    with pytest.raises(ValueError, match="line 1 has 2 fields"):
        read("1,2\n3,4,x\n5,6,y\n7,8,x\n", "3")


def test_options_settle_what_a_file_cannot_say(read):
    assert read(CLEAN.replace("y", "é").encode("utf-16"), encoding="utf-16").y[1] == "é"
    assert read(workbook(may=ROWS[:2], june=ROWS), sheet="june").X.tolist() == X


@pytest.mark.parametrize("name", ["t*.csv", "t[1].csv", "it's; --.csv", "s3:t.csv", "t.xlsx"])
def test_a_name_is_only_a_name(read, name):
    if WINDOWS and set(name) & set('*?:"'):
        pytest.skip("Windows forbids this name")
    read("a,b,kind\n9,9,z\n", name="t1.csv")
    assert read(CLEAN, name=name).X.tolist() == X


def test_a_folder_is_read_in_natural_order_with_its_partitions(read, tmp_path):
    for folder, part, value in [("kind=x", 10, 2), ("kind=x", 9, 1), ("kind=y%20z", 0, 3)]:
        (tmp_path / "set" / folder).mkdir(parents=True, exist_ok=True)
        pd.DataFrame({"a": [value]}).to_parquet(tmp_path / "set" / folder / f"p{part}.parquet")
    (tmp_path / "set" / "_SUCCESS").touch()
    table = read(None, name="set")
    assert (table.X.tolist(), table.y.tolist()) == ([[1], [2], [3]], ["x", "x", "y z"])


@settings(derandomize=True, deadline=None, max_examples=120)
@given(
    rows=st.lists(
        st.tuples(
            st.floats(allow_nan=False, allow_infinity=False),
            st.text('ab ,;\t"\né', max_size=5).map(lambda text: f"k{text}k"),
        ),
        min_size=1,
        max_size=40,
    ),
    delimiter=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    block=st.integers(1, 200),
)
def test_whatever_a_csv_writer_wrote_comes_back_across_block_edges(
    tmp_path_factory, rows, delimiter, quoting, block
):
    rows = [(0.5, "k"), *rows, (0.5, "k")]  # so that the last is no row of totals
    path = tmp_path_factory.getbasetemp() / "random.csv"
    with open(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, delimiter=delimiter, quoting=quoting)
        writer.writerows([("a", "kind"), *rows])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "BLOCK_CHARACTERS", block)
        patch.setattr(delimited, "HEAD_CHARACTERS", 1)
        table = read_encoded(path, Choice("kind", categorical=("kind",)), Reading())
    assert list(zip(table.X.ravel().tolist(), table.y.tolist(), strict=True)) == rows


def test_a_row_of_totals_is_not_learnt_from(read):
    rows = "a,b,kind\n1,0.5,x\n2,1.5,x\n3,2,y\n4,3,y\n"
    with pytest.raises(ValueError, match=r"line 6, .* sums those above"):
        read(rows + "10,7,Total\n")
    assert len(read(rows + "10,6,z\n").y) == 5

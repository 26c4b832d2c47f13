"""Tell a file's format by its content, and hand it to that format's reader."""

import bz2
import gzip
import io
import lzma
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from compression import zstd
from contextlib import ExitStack
from typing import IO, BinaryIO, cast

from nearkin.tables.block import Block, Request
from nearkin.tables.formats.arrow import read_arrow_file, read_arrow_stream, read_parquet
from nearkin.tables.formats.delimited import read_delimited
from nearkin.tables.formats.json_lines import read_json_lines
from nearkin.tables.formats.lines import Lines
from nearkin.tables.formats.npy import read_npy
from nearkin.tables.formats.svmlight import read_svmlight
from nearkin.tables.formats.weka import read_arff
from nearkin.tables.formats.workbook import read_workbook

_HEAD_BYTES, _HEAD_CHARACTERS = 64, 2**16
_UNPACKERS: dict[bytes, Callable[[BinaryIO], object]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9]1AY&SY": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
    rb"\x28\xb5\x2f\xfd": zstd.open,
}
_BINARY_READERS = {
    rb"PAR1": read_parquet,
    rb"ARROW1\x00": read_arrow_file,
    rb"\xff{4}": read_arrow_stream,
    rb"\x93NUMPY": read_npy,
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": read_workbook,
}
_TEXT_READERS = {
    r"(?i)(?:\s*+%.*+)*+\s*+@relation\s": read_arff,
    r'\s*+\{ *"': read_json_lines,
    # A label, then index:value pairs to the end of the line. Rows of zeros may come first.
    r"(?:\s*+(?:#.*+|[-+.\d]++[ \t]*+\n))*+\s*+[-+.\d][-+.\deE]*+(?:[ \t]+qid:\d+)?"
    r"(?:[ \t]++\d++:[-+.\deE]++)++[ \t]*+(?:#|\n|$)": read_svmlight,
}
_UNREAD_BINARY = {
    rb"Obj\x01": "Avro",
    rb"(?s).{8}DUCK.\x00": "DuckDB",
    rb"FEA1.*\x00": "Feather 1",
    rb"\x89HDF": "HDF5",
    rb"MATLAB \d\.\d MAT": "MATLAB",
    rb"CDF[\x01\x02\x05]": "NetCDF",
    rb"ORC[\x00-\x08\x0b-\x1f\x80-\xff]|ORC\n[\x00-\x1f]": "ORC",
    rb"%PDF-": "PDF",
    rb"\x80[\x02-\x05]": "Python's pickle",
    rb"(?:RD[XA][23]\n)?X\n\x00\x00": "R's RDS or RData",
    rb"\x00{12}\xc2\xea\x81\x60|HEADER RECORD\*": "SAS",
    rb"\$FL[23]@": "SPSS",
    rb"SQLite format 3": "SQLite",
    rb"<stata_dta>|[\x71-\x73][\x01\x02]\x01\x00": "Stata",
    rb"7z\xbc\xaf": "7-Zip",
}
_UNREAD_TEXT = {
    r"\s*+(?:\[\s*[\[{\]]|\{\s*\n)": "JSON, with no line for each row",
    r"(?i)\s*+<(?:\?xml|!doctype|html|table)": "HTML or XML",
    r"(?:.*+\n){3}.* V[23]000": "SDF or MOL",
    r"%%MatrixMarket": "Matrix Market",
}


def read_any(file: io.BufferedReader, request: Request, *, seeks: bool) -> Iterator[Block]:
    """Yield the table in blocks, at least one."""
    with ExitStack() as stack:
        if unpack := _matching(_UNPACKERS, file.peek(_HEAD_BYTES)):
            file, seeks = stack.enter_context(cast(io.BufferedReader, unpack(file))), False
        magic = file.peek(_HEAD_BYTES)
        _refuse(_matching(_UNREAD_BINARY, magic), request)
        if read_binary := _matching(_BINARY_READERS, magic):
            whole: IO[bytes] = file
            if not seeks:
                shutil.copyfileobj(file, whole := stack.enter_context(tempfile.TemporaryFile()))
                whole.seek(0)
            yield from read_binary(cast(BinaryIO, whole), request)
        else:
            stream = stack.enter_context(io.TextIOWrapper(file, request.reading.encoding))
            text = Lines(stream, request.source)
            head = text.peek(_HEAD_CHARACTERS)
            _refuse(_matching(_UNREAD_TEXT, head), request)
            yield from (_matching(_TEXT_READERS, head) or read_delimited)(text, request)


def _matching[AnyStr: (bytes, str), Found](
    by_pattern: Mapping[AnyStr, Found], head: AnyStr
) -> Found | None:
    return next((found for pattern, found in by_pattern.items() if re.match(pattern, head)), None)


def _refuse(form: str | None, request: Request) -> None:
    if form:
        raise ValueError(
            f"{request.source} is in a format that nearkin does not read: {form}. "
            "Save it as CSV or Parquet."
        )

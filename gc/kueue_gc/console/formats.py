"""This writes JSON and CSV one Workload at a time, so that the whole document is never in memory."""

import csv
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, BinaryIO, TextIO

import msgspec

from kueue_gc.console.text import printable

# A spreadsheet starts a formula at the head of a cell, and also after a semicolon,
# which starts a new cell in the locales that write decimals with a comma.
_FORMULA = re.compile(r"""(^|;)(?=[\s"]*[-=+@\uff0d\uff1d\uff0b\uff20])""")


def write_json(head: Mapping[str, Any], workloads: Iterable[Mapping[str, Any]], out: BinaryIO) -> None:
    out.write(msgspec.json.encode(head)[:-1] + b',"workloads":[')
    for index, entry in enumerate(workloads):
        out.write((b",\n" if index else b"\n") + msgspec.json.encode(entry))
    out.write(b"\n]}\n")


def write_csv(columns: Sequence[str], workloads: Iterable[Mapping[str, Any]], out: TextIO) -> None:
    """A column called `before.rule` is taken from inside `before`."""
    paths = [column.partition(".") for column in columns]
    rows = (
        [entry[key] and entry[key][inner] if inner else entry[key] for key, _, inner in paths] for entry in workloads
    )
    write_csv_rows([column.replace(".", "_") for column in columns], rows, out)


def write_csv_rows(titles: Sequence[str], rows: Iterable[Iterable[object]], out: TextIO) -> None:
    writer = csv.writer(out)
    writer.writerow(map(_cell, titles))
    writer.writerows([_cell(value) if isinstance(value, str) else value for value in row] for row in rows)


def _cell(text: str) -> str:
    text = printable(text)
    return text if text[:1].isalnum() and ";" not in text else _FORMULA.sub(r"\1'", text)

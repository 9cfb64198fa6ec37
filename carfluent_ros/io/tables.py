"""CSV files that people open in a spreadsheet, and save from one."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

from carfluent_ros.errors import InputError

Row = dict[str, str]
_SEPARATORS, _HEADER_WITHIN = ",;\t|", 30
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


def as_name(text: str) -> str:
    """`Start s` is `start_s`."""
    return re.sub(r"[\s-]+", "_", text.strip().lower())


def read_table(
    path: Path, needed: Collection[str], numbers: Collection[str]
) -> list[tuple[int, Row]]:
    """The filled cells of each filled row under the header, by column, with the row's number.

    In the columns `numbers`, a decimal comma becomes a point.
    """
    try:
        text = path.read_text(encoding="utf-8-sig")
        tables = (
            list(csv.reader(io.StringIO(text), delimiter=each, skipinitialspace=True))
            for each in _SEPARATORS
        )
        found = (
            (sum(name in map(as_name, row) for name in needed), separator, index, table)
            for separator, table in zip(_SEPARATORS, tables, strict=True)
            for index, row in enumerate(table[:_HEADER_WITHIN] or [[]])
        )
        _, separator, top, table = max(found, key=lambda each: each[0])
    except csv.Error as error:
        raise InputError(f"can't read {path} as CSV ({error}); check its quotes") from error
    except (OSError, UnicodeError) as error:
        raise InputError(f"can't read {path} as UTF-8 ({error}); save it as CSV UTF-8") from error
    header = [as_name(name) for name in table[top]] if table else []
    if missing := [name for name in needed if name not in header]:
        raise InputError(
            f"{path} has no column {missing[0]}; give it a header with {', '.join(needed)}"
        )
    if twice := [name for name in (*needed, *numbers) if header.count(name) > 1]:
        raise InputError(f"{path} has two columns {twice[0]}; keep one")
    rows = []
    for line, row in enumerate(table[top + 1 :], start=top + 2):
        if "".join(row[len(header) :]).strip():
            raise InputError(f"{path}, row {line} has more cells than the header; quote its texts")
        if any(_swallowed_rows(cell, separator, len(needed)) for cell in row):
            raise InputError(f"{path}, row {line} has a quote that isn't closed; remove it")
        cells = {name: _plain(cell.strip()) for name, cell in zip(header, row, strict=False)}
        if any(cells.values()):
            rows.append((line, {name: cell for name, cell in cells.items() if cell}))
    _read_decimal_commas(path, rows, numbers, separator)
    return rows


def _read_decimal_commas(
    path: Path, rows: list[tuple[int, Row]], numbers: Collection[str], separator: str
) -> None:
    cells = [(line, row, name) for line, row in rows for name in numbers if name in row]
    commas = [(line, row, name) for line, row, name in cells if _DECIMAL_COMMA.fullmatch(row[name])]
    points = [(line, row, name) for line, row, name in cells if "." in row[name]]
    doubtful = separator != ";" and all(_THOUSANDS.fullmatch(row[name]) for _, row, name in commas)
    if commas and (points or doubtful):
        line, row, name = min(commas, points or commas, key=len)[0]
        raise InputError(
            f"{path}, row {line}: {name} is {row[name]!r}; "
            "write all numbers with one decimal mark, and no mark for thousands"
        )
    for _, row, name in commas:
        row[name] = row[name].replace(",", ".")


def _swallowed_rows(cell: str, separator: str, least_cells: int) -> bool:
    return any(line.count(separator) + 1 >= least_cells for line in cell.splitlines()[1:])


def _plain(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    """A text that a spreadsheet would run as a formula gets an apostrophe, which reading drops."""
    with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        for row in rows:
            cells = (row.get(name) for name in columns)
            writer.writerow(
                f"'{c}" if isinstance(c, str) and _FORMULA.match(c) else c for c in cells
            )

"""The one reader and writer of tables: CSV, TSV, JSON Lines and Parquet, as people save them.

A scan leaves the cells of a CSV file as text. Only its reader knows whether "007" is an id or a
number, and says so through `training.cells`.
"""

import csv
import glob
import gzip
import itertools
import json
import re
import shutil
import statistics
import tempfile
import unicodedata
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from model_store.errors import InputError
from training import cells

_FORMATS = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
    ".pq": "parquet",
}
_SEPARATORS = ",;\t|"
_JSON_NAN = re.compile(r'("(?:[^"\\]|\\.)*")|NaN|-?Infinity')  # the first branch skips strings
_UNREADABLE = (
    pl.exceptions.PolarsError,
    UnicodeError,
    csv.Error,
    json.JSONDecodeError,
    gzip.BadGzipFile,
    EOFError,
    zlib.error,
)
_TOTAL = r"(?i)^((grand )?totals?|合计|总计):?$"
_HEAD = 60  # lines in which to find the separator and the header
BATCH = 65_536  # rows


class FileError(InputError):
    """Its message begins with the file's name."""


def scan(*paths: Path, empty_rows: bool = False) -> pl.LazyFrame:
    """Files, and folders of them, as one table. Collect it inside `reading`."""
    return stack(scan_part(part, root, empty_rows) for root in paths for part in parts(root))


def stack(frames: Iterable[pl.LazyFrame]) -> pl.LazyFrame:
    """One after another, whatever the order, types and spelling of their columns."""
    spellings: dict[str, str] = {}

    def as_first_spelt(frame: pl.LazyFrame) -> pl.LazyFrame:
        return frame.rename({n: spellings.setdefault(key(n), n) for n in frame.collect_schema()})

    return pl.concat(map(as_first_spelt, frames), how="diagonal_relaxed")


def read(path: Path) -> pl.DataFrame:
    """A whole table, in which each column that holds only numbers has a numeric type."""
    with reading(path):
        return pl.DataFrame([cells.typed(column) for column in scan(path).collect()])


def write(frame: pl.DataFrame | pl.LazyFrame, path: Path) -> None:
    """Replace the file whole, or leave it as it was."""
    kind, rows = format_of(path), frame.lazy()
    with replacing(path) as draft:
        if kind == "parquet":
            rows.sink_parquet(draft, compression="snappy", row_group_size=BATCH)
        elif kind == "jsonl":
            rows.sink_ndjson(draft, compression="gzip" if _zipped(path) else "uncompressed")
        else:
            rows.sink_csv(
                draft,
                separator="\t" if kind == "tsv" else ",",
                compression="gzip" if _zipped(path) else "uncompressed",
            )


def check_output(path: Path, *inputs: Path) -> None:
    """Refuse, before the work is done, a name that cannot be written or that would lose data."""
    format_of(path)
    if path.is_dir():
        raise FileError(f"{path}: is a folder; name a file")
    if clash := [source for source in inputs if path.resolve().is_relative_to(source.resolve())]:
        raise FileError(f"{path}: writing there would change the input {clash[0]}")


@contextmanager
def scratch_beside(path: Path) -> Iterator[Path]:
    """A hidden folder on the same disk as `path`, which every node of a cluster can reach."""
    path.parent.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix=".feedmix-", dir=path.parent)).resolve()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    with scratch_beside(path) as folder:
        yield folder / path.name
        (folder / path.name).replace(path)


@contextmanager
def reading(*paths: Path) -> Iterator[None]:
    """Put the file's name on whatever is found to be wrong with it."""
    names = ", ".join(map(str, paths))
    try:
        yield
    except FileError:
        raise
    except InputError as error:
        cause = str(error).partition("\n")[0]  # polars appends the expression that raised it
        raise FileError(f"{names}: {cause}") from None
    except _UNREADABLE as error:
        raise FileError(f"{names}: {_cause(error)}") from None


def _cause(error: Exception) -> str:
    cause = str(error).strip().partition("\n")[0]
    if re.search("utf-?8", cause, re.IGNORECASE):
        return "the text is not UTF-8; save the file as UTF-8"
    if "more fields" in cause or "n_extra" in cause:
        return "a row has more cells than the header; quote cells that hold the separator"
    if "CSV malformed" in cause or cause.startswith('could not parse `"'):
        return 'a quotation mark is unmatched; inside a quoted cell, write it as ""'
    if "at character" in cause:
        return "a line is not valid JSON"
    return f"cannot be read: {cause[:200]}"


def count_rows(frame: pl.LazyFrame) -> int:
    return int(frame.select(pl.len()).collect().item())


def batches(frame: pl.LazyFrame) -> Iterable[pl.DataFrame]:
    return frame.collect_batches(chunk_size=BATCH)


def key(name: str) -> str:
    """What two spellings of one header have in common."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFC", name).strip().casefold())


def find(names: Iterable[str], wanted: str) -> str | None:
    """The header that spells `wanted`: exactly, or else in another case or spacing."""
    alike = [name for name in names if key(name) == key(wanted)]
    return wanted if wanted in alike else next(iter(alike), None)


def need(names: Iterable[str], wanted: str, flag: str | None = None) -> str:
    names = list(names)
    if (found := find(names, wanted)) is not None:
        return found
    listed = ", ".join(map(repr, names[:30])) + (", ..." if len(names) > 30 else "")
    raise InputError(f"no column {wanted!r} among {listed}" + (f"; see {flag}" if flag else ""))


def format_of(path: Path) -> str:
    kind = _FORMATS.get(_extension(path))
    if kind is None:
        raise FileError(f"{path}: the name must end in .csv, .tsv, .jsonl (or .gz), or .parquet")
    return kind


def _zipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _extension(path: Path) -> str:
    return (path.with_suffix("") if _zipped(path) else path).suffix.lower()


def parts(path: Path) -> list[Path]:
    """The file itself, or a folder's tables, less the markers and drafts of Spark and Hive."""
    if not path.exists():
        raise FileError(f"{path}: no such file or folder")
    if not path.is_dir():
        return [path]
    found = [
        part
        for part in sorted(path.rglob("*"))
        if part.is_file()
        and _extension(part) in _FORMATS
        and not any(name.startswith((".", "_")) for name in part.relative_to(path).parts)
    ]
    if not found:
        raise FileError(f"{path}: the folder holds no CSV, TSV, JSON Lines or Parquet file")
    return found


def scan_part(part: Path, root: Path, empty_rows: bool = False) -> pl.LazyFrame:
    """One file. Folders such as `day=20240101` between `root` and it become columns."""
    kind = format_of(part)
    with reading(part):
        if kind == "parquet":
            frame = pl.scan_parquet(part.absolute(), glob=False, hive_partitioning=False)
        elif kind == "jsonl":
            frame = _scan_jsonl(part)
        else:
            frame = _scan_csv(part, empty_rows)
        frame = frame.select(pl.nth(i).alias(n) for i, n in _named(frame.collect_schema()).items())
        folders = [name.partition("=") for name in part.relative_to(root).parts[:-1]]
        return frame.with_columns(
            pl.lit(unquote(value)).alias(name)
            for name, equals, value in folders
            if equals and name not in frame.collect_schema()
        )


def _named(header: Iterable[str]) -> dict[int, str]:
    """Names by position. A column without one is a saved index, or a spreadsheet's margin."""
    names = {i: name.strip() for i, name in enumerate(header) if name.strip()}
    if twice := [name for name in names.values() if list(names.values()).count(name) > 1]:
        raise InputError(f"two columns are named {twice[0]!r}")
    return names


def _lines(path: Path, most: int | None = None) -> list[str]:
    with (gzip.open if _zipped(path) else open)(path, "rt", encoding="utf-8-sig", newline="") as f:
        lines = list(itertools.islice(f, most))
    if not any(map(str.strip, lines)):
        raise InputError("the file is empty")
    return lines


def _scan_jsonl(path: Path) -> pl.LazyFrame:
    first = "".join(_lines(path, _HEAD))
    pattern = glob.escape(str(path.absolute()))
    try:
        schema = pl.scan_ndjson(pattern, infer_schema_length=None).collect_schema()
        frame = pl.scan_ndjson(pattern, schema=schema)
    except pl.exceptions.ComputeError:  # polars takes neither a byte-order mark nor Python's NaN
        mended = _JSON_NAN.sub(lambda found: found[1] or "null", "".join(_lines(path)))
        frame = pl.read_ndjson(mended.encode(), infer_schema_length=None).lazy()
    # polars shuffles the keys of wide records.
    written = json.JSONDecoder().raw_decode(first.lstrip())[0]
    return frame.select(pl.selectors.by_name(*dict.fromkeys([*written, *frame.collect_schema()])))


def _scan_csv(path: Path, empty_rows: bool) -> pl.LazyFrame:
    head = _lines(path, _HEAD)
    separator = max(_SEPARATORS, key=lambda s: _evenness(head, s))
    header, lines = _header(head, separator)
    frame = pl.scan_csv(
        path.absolute(),
        separator=separator,
        has_header=False,
        skip_lines=lines,
        schema={str(i): pl.String for i in range(len(header))},
        eol_char="\r" if head[0].endswith("\r") else "\n",
        missing_columns="insert",
        glob=False,
    ).select(pl.nth(i).alias(name) for i, name in _named(header).items())
    if empty_rows:
        return frame
    filled = pl.any_horizontal(False, (~pl.selectors.first()).str.len_bytes() > 0)
    first = pl.first().str.strip_chars()
    frame = frame.filter((first != "") | filled)
    # A spreadsheet's row of sums would pass for one enormous user.
    return frame.remove(first.str.contains(_TOTAL)) if key(header[0]).endswith("id") else frame


def _evenness(head: list[str], separator: str) -> tuple[int, int]:
    """How many rows the separator cuts into the same number of cells, and into how many."""
    widths = [len(row) for row in csv.reader(head, delimiter=separator) if row]
    usual = max(statistics.multimode(widths))
    return (widths.count(usual) if usual > 1 else 0), usual


def _header(head: list[str], separator: str) -> tuple[list[str], int]:
    """The first row that is full enough not to be a title, and the lines up to its end."""
    reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
    rows = [(row, reader.line_num) for row in reader if "".join(row).strip()]
    if not rows:
        raise InputError("the file is empty")
    width = _evenness(head, separator)[1]
    used = max(i + 1 for row, _ in rows for i, cell in enumerate(row[:width]) if cell or i == 0)
    filled = [1 + sum(bool(cell.strip()) for cell in row[1:]) for row, _ in rows]
    for (row, lines), count in zip(rows, filled, strict=True):
        if len(row) >= used and count > max(filled) / 2 and not row[0].startswith("# "):
            return row + [""] * (width - len(row)), lines
    return rows[0]

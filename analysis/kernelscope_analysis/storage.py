"""Convert Profiles to DataFrames, and store them as Parquet files."""

from collections.abc import Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING

import numpy as np

from kernelscope_analysis.errors import InputError
from kernelscope_analysis.profile import ABSENT, Profile, Table

if TYPE_CHECKING:
    import pandas as pd

TABLES = ("gpu", "calls", "ranges", "memory", "sums", "operators", "counters")
VERSION, VERSION_KEY = 1, b"kernelscope_tables"  # in each file's metadata. A new column keeps the version


def table_frame(profile: Profile, name: str) -> "pd.DataFrame":
    """Return one table, with text as categories and ABSENT as a missing value."""
    import pandas as pd

    if name not in TABLES:
        raise KeyError(f"There is no table {name!r}, only {', '.join(TABLES)}.")
    if name == "counters":
        return profile.counters.to_frame() if profile.counters else pd.DataFrame()
    table: Table = getattr(profile, name)
    texts = pd.Index(profile.strings.texts, dtype=object)
    return pd.DataFrame(
        {
            column: pd.Categorical.from_codes(values, texts).remove_unused_categories()
            if column in table.TEXT
            else pd.arrays.IntegerArray(np.array(values), values == ABSENT)
            for column, values in table.columns().items()
        }
    )


def write_tables(profiles: Sequence[Profile], folder: Path) -> list[Path]:
    """Write `<process>.<table>.parquet` for each table that has rows."""
    import pyarrow as pa
    from pyarrow import parquet

    folder.mkdir(parents=True, exist_ok=True)
    written = []
    for process, profile in enumerate(profiles):
        for name in TABLES:
            if getattr(profile, name):
                written.append(folder / f"{process}.{name}.parquet")
                table = pa.Table.from_pandas(table_frame(profile, name), preserve_index=False)
                metadata = table.schema.metadata | {VERSION_KEY: str(VERSION)}
                parquet.write_table(table.replace_schema_metadata(metadata), written[-1], compression="zstd")
    return written


def read_table(file: str | Path | IO[bytes], columns: Sequence[str] | None = None) -> "pd.DataFrame":
    """Return a stored table, as `Analysis.table` gave it."""
    import pyarrow as pa
    from pyarrow import parquet

    try:
        stored = parquet.ParquetFile(file)
        # The first tables stated no version.
        if int((stored.schema_arrow.metadata or {}).get(VERSION_KEY, 1)) > VERSION:
            raise InputError("This table was stored by a newer Kernelscope. Upgrade it, or analyse the run again.")
        return stored.read(columns).to_pandas()
    except pa.ArrowException as error:
        raise InputError("This table is damaged, or is no Parquet file. Analyse the run again.") from error

"""Parquet files, through pyarrow."""

from __future__ import annotations

from typing import Any

from ...graphs.limits import check_bytes, check_shape
from ...graphs.reading import listing
from ...support.errors import InputError
from .parts import require
from .text import Opener


def read_parquet(opener: Opener, origin: str) -> Any:
    """Return the file as a DataFrame, if the sizes in its footer are within the limits."""
    parquet = require("pyarrow.parquet", "parquet", origin)
    with opener() as stream:
        footer = parquet.read_metadata(stream)
        groups = [footer.row_group(at) for at in range(footer.num_row_groups)]
        rows = max(footer.num_rows, sum(group.num_rows for group in groups))
        check_shape(origin, (rows, footer.num_columns))
        columns = [footer.schema.column(at) for at in range(footer.num_columns)]
        # The footer counts bytes after encoding; fixed-width values show their size by type.
        decoded = rows * sum(max(column.length, 0) for column in columns)
        check_bytes(origin, decoded + sum(group.total_byte_size for group in groups))
        if lists := [column.path for column in columns if column.max_repetition_level]:
            raise InputError(f"{origin} has lists in {listing(lists)}. Give one value per cell.")
        # As dictionaries, a long text that is repeated in every row is held once.
        texts = [column.path for column in columns if column.physical_type == "BYTE_ARRAY"]
        table = parquet.ParquetFile(stream, read_dictionary=texts).read(use_threads=False)
    return table.to_pandas(use_threads=False)

"""The part files: lines as Hadoop writes them, shared out as its default partitioner shares keys among reducers."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import polars as pl

from pipelines.model.summary import Summary
from pipelines.sinks import contents
from pipelines.sinks.encoding import tab_lines

MOST_PARTS = 1000


class PartFiles:
    def __init__(self, folder: Path, names: list[str], account: Summary) -> None:
        self._paths = [folder / contents.part_name(number) for number in range(account.options.get("parts", 1))]
        self._columns = [str(names.index(name)) for name in account.part]
        self._keys = [at for at, name in enumerate(account.part) if name in account.keys]
        self._values = [at for at, name in enumerate(account.part) if name not in account.keys]
        for path in self._paths:
            path.touch()

    def add(self, shown: pl.DataFrame, texts: list[str]) -> None:
        """The next batch, from `encoding.cells`."""
        lines = shown.select(pl.col(name).alias(str(at)) for at, name in enumerate(self._columns))
        texts = [str(at) for at, name in enumerate(self._columns) if name in texts]
        if self._values:  # a reducer writes nothing for a key with no value
            lines = lines.filter(pl.any_horizontal(pl.nth(self._values).is_not_null()))
        shares = {(0,): lines}
        if len(self._paths) > 1 and self._keys and len(lines):
            key = pl.concat_str(pl.nth(self._keys).cast(pl.String).fill_null(""), separator="\t")
            numbers = hadoop_hash(lines.select(key).to_series()) % len(self._paths)
            shares = lines.with_columns(part=numbers).partition_by("part", include_key=False, as_dict=True)
        for (number,), share in shares.items():
            with self._paths[number].open("ab") as file:
                file.write(tab_lines(share, texts))


def hadoop_hash(keys: pl.Series) -> np.ndarray:
    """For each key: h = 1; for each signed byte, h = 31 * h + byte; and then the low 31 bits."""
    lengths = keys.str.len_bytes().to_numpy().astype(np.int64)
    ends = lengths.cumsum()
    data = np.frombuffer(keys.str.join("").cast(pl.Binary).item(), np.int8)
    # Byte i is weighed by 31 ** -(i + 1), which exists modulo 2 ** 32, so that one running sum serves every key.
    weights = np.full(len(data), pow(31, -1, 2**32), np.uint32).cumprod(dtype=np.uint32)
    sums = np.zeros(len(data) + 1, np.uint32)
    np.cumsum(weights * data.astype(np.uint32), out=sums[1:])
    base = np.uint32(31)
    hashes = (sums[ends] - sums[ends - lengths]) * base ** ends.astype(np.uint32) + base ** lengths.astype(np.uint32)
    return hashes & 0x7FFFFFFF

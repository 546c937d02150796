"""Work on a column of few distinct words, such as a protocol or a label, once for each word."""

import polars as pl

WORD = pl.col("word").str.normalize("NFKC")  # East Asian keyboards write full-width letters.
_WORTHWHILE_ROWS = 2000


def by_word(written: pl.Expr, meaning: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """`meaning` is an expression over WORD, and is null for a null."""

    def looked_up(column: pl.Series) -> pl.Series:
        if len(column) < _WORTHWHILE_ROWS:
            return column.to_frame("word").select(meaning).to_series()
        words = column.unique().drop_nulls()
        places = column.cast(pl.Enum(words)).to_physical()
        return words.to_frame("word").select(meaning).to_series().gather(places)

    return written.map_batches(looked_up, dtype, is_elementwise=True)

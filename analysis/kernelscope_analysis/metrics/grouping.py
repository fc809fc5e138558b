"""Group rows by integer columns."""

from collections.abc import Iterator

import numpy as np

from kernelscope_analysis.profile import Ints, Mask, factorize


def distinct(*columns: Ints | Mask) -> tuple[Ints, Ints]:
    """Return the first row of each distinct combination, and each row's combination."""
    rows = len(columns[0])
    key, count = np.zeros(rows, np.int64), min(rows, 1)
    for column in columns:
        if rows and column.min() != column.max():
            values, codes = factorize(column)
            combinations, key = factorize(key * len(values) + codes) if count > 1 else (values, codes)
            count = len(combinations)
    first = np.full(count, rows)
    np.minimum.at(first, key, np.arange(rows))
    return first, key


def groups(rows: Ints, *columns: Ints | Mask) -> Iterator[Ints]:
    """Return the given rows, split by their values in the columns."""
    if len(rows):
        first, key = distinct(*(column[rows] for column in columns))
        order = np.argsort(key.astype(np.min_scalar_type(len(first))), kind="stable")  # a radix sort, up to 16 bits
        yield from np.split(rows[order], np.cumsum(np.bincount(key))[:-1])


def outer_first(thread: Ints, start: Ints, duration: Ints) -> Ints:
    """Return the order by thread, start and falling duration. It is fast for nearly sorted rows with few ties."""
    order = np.lexsort((start, thread))
    thread, start = thread[order], start[order]
    as_next = np.r_[(start[1:] == start[:-1]) & (thread[1:] == thread[:-1]), False]
    tied = np.flatnonzero(as_next | np.roll(as_next, 1))
    order[tied] = order[tied][np.lexsort((-duration[order[tied]], start[tied], thread[tied]))]
    return order

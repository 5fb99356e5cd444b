import numpy as np

from padless.model.layouts import CachedLayout


def test_rows_keep_their_cells_while_the_rest_are_reused():
    chance, cells, rows, written = np.random.default_rng(0), CachedLayout(), [], {}
    for step in range(400):
        cells.add_rows(np.zeros(4, np.int64))
        cells.extend()
        rows = [[*row, (step, n)] for n, row in enumerate(rows + [[]] * 4)]
        written |= {cell: (step, n) for n, cell in enumerate(cells.fresh)}
        assert [
            [written[c] for c in row[:n]] for row, n in zip(cells.table, cells.lengths, strict=True)
        ] == rows
        chosen = chance.choice(np.flatnonzero(cells.lengths < 20), 30)
        cells.select(chosen)
        rows = [rows[n] for n in chosen]
    assert cells.capacity < 2 * 34 * 20

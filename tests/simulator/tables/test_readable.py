import polars as pl
from support.view_support import MARKUP, handmade

import simulator


def test_a_summary_shows_every_column_and_whole_labels_as_text():
    label = f"{MARKUP} {'long' * 20}"
    results = handmade({label: {"cost": [1]}})
    results = results.with_tables(runs=results.runs.with_columns(cost_usd=1234.5, cache_hit_rate=0.9712))
    for table in (results.summary(), simulator.league(results)):
        assert isinstance(table, pl.DataFrame)
        assert str(table).split("\n")[0].split() == table.columns
        assert all(part in repr(table) for part in (label, "$1,234.50", "97.1%"))
    assert ("&lt;img" in results._repr_html_(), "<img" in results._repr_html_()) == (True, False)

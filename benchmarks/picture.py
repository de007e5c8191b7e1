"""Draws the README's picture from the results that `harness sweep benchmarks/all.toml` ships."""

from pathlib import Path

from memrig_harness.report.charts import trade_off
from memrig_harness.report.pairing import gather, rows_of

if __name__ == "__main__":
    chart = trade_off(rows_of(gather([])))
    assert chart is not None
    (Path(__file__).parents[1] / "docs" / "recall-interference.svg").write_bytes(chart.drawn("svg"))

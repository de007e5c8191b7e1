"""A run's files, but for its saved memories."""

from collections.abc import Sequence

from memrig.panels import Item
from memrig_harness import report
from memrig_harness.deliverables import deliverables
from memrig_harness.folder import ITEMS, REPORT, RESULTS
from memrig_harness.pairing import Row
from memrig_harness.results import Results, as_json


def files_of(results: Results, items: Sequence[Item]) -> dict[str, bytes]:
    files = {
        RESULTS: as_json(results, indent=2) + "\n",
        ITEMS: "".join(as_json(item) + "\n" for item in items),
        REPORT: report.page([report.Shown(results, items)], [Row(results.label, [results])]),
        **(deliverables(results, items) if results.config["protocol"] else {}),
    }
    # A reply can end inside a character, and a name on the command line can be any bytes.
    return {name: text.encode(errors="replace") for name, text in files.items()}

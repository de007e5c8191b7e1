"""Filling in what results.json lacks if an earlier release wrote it.

Before 0.5.0 it had no `columns`, and its findings had no codes.
"""

from typing import Any

import attrs

from memrig.panels import COST, KNOWLEDGE, SIDE_EFFECTS, Column
from memrig_harness.measure.codes import Code


def _rate(metric: str, title: str, headline: str | None = None, paired_on: str = "") -> Column:
    return Column(metric, title, KNOWLEDGE, headline, paired_on or metric, new_per_seed=True)


_COLUMNS = (
    Column("distinct_slots", "Dominant slots", COST),
    _rate("recall", "Recall", "each fact's own question"),
    Column("recall_all", "Recall, with contradicted", KNOWLEDGE),
    _rate("paraphrase", "Paraphrase", "a held-out phrasing"),
    Column("paraphrase_all", "Paraphrase, with contradicted", KNOWLEDGE),
    _rate("reworded", "Reworded", "the relation in new words"),
    _rate("composition", "Composition", "two facts in one question"),
    _rate("portability", "Portability", "what follows from an edit"),
    Column("control_bank", "Control", SIDE_EFFECTS, "unrelated questions", "control_bank"),
    Column("locality", "Locality", SIDE_EFFECTS, "nearby replies unchanged", "locality"),
    Column("interference_bank", "Interference", SIDE_EFFECTS, "control accuracy lost"),
    Column("substantive_churn_bank", "Substantive churn", SIDE_EFFECTS),
    Column("leakage_bank", "Leakage", SIDE_EFFECTS),
    _rate("reasoning_composition", "With a trace", paired_on="composition_trace"),
    Column("reasoning_hop1", "Hop 1 in trace", KNOWLEDGE, new_per_seed=True),
    Column("reasoning_hop2", "Hop 2 in trace", KNOWLEDGE, new_per_seed=True),
    Column("reasoning_tokens", "Reasoning tokens", SIDE_EFFECTS, depends_on=("reasoning_tokens",)),
    Column("reasoning_truncated", "Truncated traces", SIDE_EFFECTS, new_per_seed=True),
    Column("truncated", "Truncated replies", SIDE_EFFECTS),
)
_CODES_BY_OPENING = {
    "collapsed": Code.COLLAPSED,
    "too concentrated": Code.CONCENTRATED,
    "n/a:": Code.NOT_APPLICABLE,
}


def migrated(data: dict[str, Any]) -> dict[str, Any]:
    if "columns" in data:
        return data
    for finding in (*data["outcome"]["findings"].values(), *data["outcome"]["checks"].values()):
        for opening, code in _CODES_BY_OPENING.items():
            if finding["text"].startswith(opening):
                finding["code"] = code.value
    columns = [attrs.asdict(column) for column in _COLUMNS if column.metric in data["metrics"]]
    return data | {"columns": columns}

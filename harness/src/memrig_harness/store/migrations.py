"""Filling in what results.json lacks if an earlier release wrote it.

Before 0.5.0 it had no `columns`, and its findings had no codes.
"""

from contextlib import suppress
from typing import Any

import attrs

from memrig import InputError
from memrig.discovery import PANELS, load
from memrig.panels import Column
from memrig_harness.measure.codes import Code
from memrig_harness.measure.columns import TRUNCATED, declared_columns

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
    columns: list[Column] = []
    for name in data["config"]["panels"]:
        with suppress(InputError):  # a panel that is not installed here gets no columns
            columns += declared_columns(name, load(PANELS, name), data["metrics"]) or ()
    return data | {"columns": [attrs.asdict(column) for column in (*columns, TRUNCATED)]}

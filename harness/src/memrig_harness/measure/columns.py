"""The columns that a run's results give to `harness compare`."""

from collections.abc import Container

from attrs import evolve

from memrig.panels import SIDE_EFFECTS, Column, Panel

TRUNCATED = Column("truncated", "Truncated replies", SIDE_EFFECTS)
"""Every run has it, whatever its panels."""


def declared_columns(
    name: str, panel: Panel | type[Panel], measured: Container[str]
) -> list[Column] | None:
    """Those of the panel's that were measured. None if it declares no `Column`s."""
    columns = getattr(panel, "columns", None)
    if not (isinstance(columns, list | tuple) and all(isinstance(c, Column) for c in columns)):
        return None
    return [evolve(c, table=c.table or name) for c in columns if c.metric in measured]

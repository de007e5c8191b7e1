"""The transport panel: what receipts can and cannot remove from this model's recurrent state."""

import statistics
import sys
from collections.abc import Iterable, Sequence

from attrs import asdict, evolve, frozen
from attrs.validators import ge

from memrig import plain_text, setting
from memrig.panels import Bench, Column, Finding, Measurement, Metric, Panel, Table
from memrig_replay.mechanism import Replay
from memrig_replay.receipts import RECEIPTS
from memrig_replay.study import SETTLED, TOLERANCE, Cut, Study, study

BEFORE, AFTER = 2, 3
"""How many other records come before each target, and between it and the prose."""
METRICS = tuple(
    f"transport_{name}" for name in ("frozen_error", "native_residual", "floor", "rechunking")
)


@frozen
class TransportSettings:
    traced_records: int = setting(6, "Records whose imprint is followed", ge(1))
    longest_suffix: int = setting(4096, "Tokens after the record", ge(SETTLED))


class Transport(Panel):
    """Receipts against frozen-input and native references, along a growing suffix."""

    Settings = TransportSettings
    settings: TransportSettings
    columns = tuple(Column(name, name.removeprefix("transport_"), headline="") for name in METRICS)

    def measure(self, bench: Bench) -> Measurement:
        replay = bench.memory.plugin
        missing = Measurement(metrics=dict.fromkeys(METRICS, Metric()))
        if not isinstance(replay, Replay) or replay.machine.family is None:
            return missing
        chunks = [replay.chunk(record) for record in bench.world.records]
        text = " ".join(paragraph for document in plain_text("test") for paragraph in document)
        prose = replay.chat.literal(text)
        # The same for every record, so that their cuts line up.
        room = (replay.machine.context or sys.maxsize) - len(replay.opening)
        room -= (BEFORE + 1) * max(map(len, chunks))
        longest = min(self.settings.longest_suffix, len(prose), room)
        if longest < SETTLED:
            short = Finding(f"n/a: the model's context leaves no room for {SETTLED} tokens")
            return evolve(missing, findings={"transport_criterion": short})
        studies = []
        for index, record in enumerate(chunks[: self.settings.traced_records]):
            others = chunks[index + 1 :] + chunks[:index]
            prefix = [replay.opening, *others[AFTER:][-BEFORE:]]
            following = [token for chunk in others[:AFTER] for token in chunk]
            # Each record is followed by a different stretch of the prose.
            start = index * len(prose) // self.settings.traced_records
            suffix = (*following, *prose[start:], *prose[:start])[:longest]
            studies.append(study(replay.machine, prefix, record, suffix))
        return _reported(studies)


def _reported(studies: Sequence[Study]) -> Measurement:
    settled = [s.settled for s in studies]
    all_cuts = [cut for s in studies for cut in s.cuts]
    figures = (
        _maximum(cut.frozen["full"] for cut in all_cuts),
        _median(cut.native["full"] for cut in settled),
        _median(cut.floor for cut in settled),
        _median(s.rechunked for s in studies),
    )
    holding = sum(cut.criterion_holds for cut in settled)
    rules: Table = {
        rule: {name: _maximum(s.rules[rule][name] for s in studies) for name in RECEIPTS}
        for rule in studies[0].rules
    }
    partial: Table = {
        share: {"residual": _median(s.partial[share] for s in studies)}
        for share in studies[0].partial
    }
    sweep = {
        str(cuts[0].tokens): _row(cuts) for cuts in zip(*(s.cuts for s in studies), strict=True)
    }
    return Measurement(
        metrics=dict(zip(METRICS, figures, strict=True)),
        tables={"write rule": rules, "suffix tokens": sweep, "share recomputed": partial},
        findings={
            "transport_criterion": Finding(
                f"after {SETTLED} tokens the forcing is within {TOLERANCE:g} of the state's norm "
                f"for {holding} of {len(settled)} records"
            )
        },
        checks={
            "replay_exact": Finding(
                "Replay gives the never-stored arrays at every cut of the sweep.",
                all(cut.replay == 0 for cut in all_cuts),
            )
        },
        details={"studies": [asdict(s) for s in studies]},
    )


def _row(cuts: Sequence[Cut]) -> dict[str, Metric]:
    return {
        "imprint": _median(cut.imprint for cut in cuts),
        **{name: _median(cut.native[name] for cut in cuts) for name in RECEIPTS},
        "replay": _maximum(cut.replay for cut in cuts),
        "forcing_ratio": _median(c.forcing_ratio for c in cuts if c.forcing_ratio is not None),
        "identity_error": _maximum(cut.identity_error for cut in cuts),
        "floor": _median(cut.floor for cut in cuts),
    }


def _median(figures: Iterable[float]) -> Metric:
    values = list(figures)
    return Metric(statistics.median(values), len(values)) if values else Metric()


def _maximum(figures: Iterable[float]) -> Metric:
    values = list(figures)
    return Metric(max(values), len(values))

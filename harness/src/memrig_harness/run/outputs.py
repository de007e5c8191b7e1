"""A run's files, but for its saved memories."""

from memrig_harness.goal6 import questions, verdict
from memrig_harness.goal6.deliverables import deliverables
from memrig_harness.report import page
from memrig_harness.store.folder import ITEMS, REPORT, RESULTS, FinishedRun
from memrig_harness.store.results import as_json


def files_of(run: FinishedRun) -> dict[str, bytes]:
    files = {
        RESULTS: as_json(run.results, indent=2) + "\n",
        ITEMS: "".join(as_json(item) + "\n" for item in run.items),
        REPORT: page.of_run(section_of(run)),
    }
    if run.results.config.protocol:
        files |= deliverables(run.results, run.items)
    # A reply can end inside a character, and a name on the command line can be any bytes.
    return {name: text.encode(errors="replace") for name, text in files.items()}


def section_of(run: FinishedRun) -> page.Section:
    """Its part of a report."""
    if not verdict.applies(run.results):
        return page.Section(run)
    numbered = enumerate(questions.answers(run.results), start=1)
    answered = [
        (n, asked, answer) for n, (asked, answer) in numbered if answer != questions.UNMEASURED
    ]
    return page.Section(run, {"GOAL_6's questions": answered})

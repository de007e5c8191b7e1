"""A sample changes how many questions secondary figures have, and no main figure."""

import json
from pathlib import Path

import pytest

EDITS = [
    {
        "subject": f"Town{n}",
        "prompt": f"The mayor of Town{n} is",
        "target_new": f"Ann{n}",
        "ground_truth": "Bo",
        "rephrase_prompt": f"Town{n} is led by",
        "locality_prompt": f"The mayor of Hamlet{n} is" if n % 2 else f"Sing song {n}",
        "locality_ground_truth": "Cy",
    }
    for n in range(10)
]
PANELS = "recall,interference,attribution,detachability"


@pytest.mark.parametrize(("mechanism", "locality"), [("bm25", 0.5), ("goal4", 0)])
def test_a_sampled_run_has_the_main_figures_of_a_whole_one(run, mechanism, locality):
    Path("edits.json").write_text(json.dumps(EDITS))
    whole, sampled = (
        run(mechanism, "--world", "edits.json", "--panels", PANELS, "--set", size, tokens=8)
        for size in ("sample=0", "sample=3")
    )

    def main_items(done):
        kept = (item for item in done.items if item["panel"] in ("recall", "interference"))
        return [(item["id"], item["output"], item["correct"]) for item in kept]

    assert (whole.status, sampled.status) == (0, 0)
    assert main_items(sampled) == main_items(whole)
    assert sampled.values["locality"] == whole.values["locality"] == locality
    for done, size in ((whole, 10), (sampled, 3)):
        counts = {name: metric["n"] for name, metric in done.results["metrics"].items()}
        assert counts["recall"] == counts["locality"] == 10
        assert counts["bare_recall"] == counts["recall_disabled"] == size
        assert ("sample" in done.results["outcome"]["findings"]) == (size == 3)
    assert "<dd>None<" not in (sampled.folder / "report.html").read_text()

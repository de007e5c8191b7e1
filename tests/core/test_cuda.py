"""Every built-in mechanism on a real GPU. Other files run their own cases there too."""

import pytest
import torch

from memrig.discovery import MECHANISMS, providers

BRIEF = {
    "addressed": ["rehearsals=8"],
    "aerm": ["corpus=16", "rehearsals=8", "head_epochs=1"],
    "inborn": ["untrained=true"],
    "prime_route": ["corpus=16", "rehearsals=8", "head_epochs=1"],
}


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("mechanism", providers(MECHANISMS))
def test_a_run_passes_its_checks(run, mechanism, dtype):
    settings = [f"dtype={dtype}", *BRIEF.get(mechanism, [])]
    options = [part for setting in settings for part in ("--set", setting)]
    done = run(mechanism, "--device", "cuda", "--limit", 4, *options)
    assert done.status == 0, done.err
    assert done.results["environment"]["device"].startswith("cuda")

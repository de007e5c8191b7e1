import json
import shutil

import pytest
import safetensors.torch
import torch
from transformers import PreTrainedModel

from memrig import InputError, load_host
from memrig.conformance import tiny_host


@pytest.fixture
def folder(model_dir, tmp_path):
    return shutil.copytree(model_dir, tmp_path / "model")


def test_a_folder_loads_as_the_model_that_was_saved(folder, host):
    assert load_host(str(folder), device="cpu").fingerprint == host.fingerprint


def test_missing_weights_are_not_made_up(folder):
    weights = safetensors.torch.load_file(folder / "model.safetensors")
    del weights["model.layers.1.mlp.up_proj.weight"]
    safetensors.torch.save_file(weights, folder / "other.safetensors")
    (folder / "other.safetensors").replace(folder / "model.safetensors")
    with pytest.raises(InputError, match=r"lacks 1 weights.*up_proj"):
        load_host(str(folder))


def test_a_missing_tokenizer_is_not_made_up(folder):
    for file in folder.glob("tokenizer*"):
        file.unlink()
    with pytest.raises(InputError, match="tokenizer"):
        load_host(str(folder))


def test_pickled_weights_are_refused(folder, host):
    (folder / "model.safetensors").unlink()
    torch.save(host.model.state_dict(), folder / "pytorch_model.bin")
    with pytest.raises(InputError, match="safetensors"):
        load_host(str(folder))


def test_a_models_own_code_is_never_run(folder, tmp_path):
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    classes = {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}
    (folder / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": classes}))
    with pytest.raises(InputError, match="custom code"):
        load_host(str(folder))
    assert not (tmp_path / "ran").exists()


def test_a_hub_model_with_only_pickled_weights_is_refused_with_no_conversion(folder, monkeypatch):
    def from_hub(model, name, **options):
        return str(folder / name) if name == "config.json" else None

    monkeypatch.setattr("memrig.engine.loading.cached_file", from_hub)
    monkeypatch.setattr("transformers.AutoModelForCausalLM.from_pretrained", None)
    with pytest.raises(InputError, match=r"pickled has no model\.safetensors"):
        load_host("someone/pickled")


@pytest.mark.parametrize("shards", [{}, {"max_shard_size": "20KB"}])
def test_only_a_large_checkpoint_keeps_its_dtype(host, monkeypatch, shards):
    host.model.bfloat16().save_pretrained("half", **shards)
    host.chat.tokenizer.save_pretrained("half")
    assert load_host("half").dtype == torch.float32
    monkeypatch.setattr("memrig.engine.loading.LARGE_BYTES", 2**15)
    assert load_host("half").dtype == torch.bfloat16
    assert load_host("half", dtype="float32").dtype == torch.float32


def test_a_widened_gpt2_keeps_the_tuned_path(monkeypatch):
    host = tiny_host("gpt2")
    host.model.save_pretrained("gpt2")
    host.chat.tokenizer.save_pretrained("gpt2")
    monkeypatch.setattr("memrig.engine.linear.is_native", lambda dtype: dtype == torch.float32)
    assert load_host("gpt2", dtype="float16", device="cpu").path.name == "tuned"


def test_no_kernel_is_fetched_from_the_hub(folder, monkeypatch):
    asked = []
    monkeypatch.setattr(PreTrainedModel, "set_use_kernels", lambda _, use, *rest: asked.append(use))
    load_host(str(folder), device="cpu")
    assert asked == [False]

"""Which sources are transformers models, and the errors for those that cannot be lowered."""

import json

import huggingface_hub
import pytest

from tfviz.errors import InputError
from tfviz.sources.huggingface import ARCHITECTURES, ModelRef, recognise, trace


@pytest.mark.parametrize(
    ("source", "kind", "location"),
    [
        ("bert", "architecture", "bert"),
        ("XLM_Roberta", "architecture", "xlm-roberta"),
        ("speech-to-text", "architecture", "speech_to_text"),
        ("TFBertForMaskedLM", "class", "TFBertForMaskedLM"),
        ("mistralai/Mistral-7B-v0.1", "hub", "mistralai/Mistral-7B-v0.1"),
        ("bert-base-cased", "hub", "bert-base-cased"),
    ],
)
def test_a_name_is_recognised(source, kind, location):
    found = recognise(source)
    assert (found.kind, found.location) == (kind, location)


@pytest.mark.parametrize("source", ["models/missing.pb", "./missing", "module {\n}" * 100, "", 7])
def test_other_sources_are_left_alone(source):
    assert recognise(source) is None


def test_a_folder_is_a_model_unless_it_is_a_saved_model(tmp_path):
    (tmp_path / "config.json").write_text("{}")
    assert recognise(tmp_path).location == recognise(tmp_path / "config.json").location == str(tmp_path)
    (tmp_path / "saved_model.pb").touch()
    assert recognise(tmp_path) is None


def test_the_architectures_are_those_of_transformers():
    from transformers.models.auto.modeling_tf_auto import TF_MODEL_MAPPING_NAMES

    assert sorted(ARCHITECTURES) == sorted(TF_MODEL_MAPPING_NAMES)
    assert len(ARCHITECTURES) == 69


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ('{"model_type": "bert", ', "not valid JSON"),
        ("[]", "does not hold a JSON object"),
        ("{}", "no `model_type`"),
        ('{"model_type": "llama"}', "'llama', which has no TensorFlow version"),
        ('{"model_type": "bert", "hidden_size": 50}', "cannot build"),
        ('{"model_type": "bert", "auto_map": {"AutoModel": "code.Model"}}', "never runs"),
    ],
)
def test_an_unusable_config_is_explained(tmp_path, config, message):
    (tmp_path / "config.json").write_text(config)
    with pytest.raises(InputError, match=message):
        trace(recognise(tmp_path))


def test_code_in_a_checkpoint_never_runs(tmp_path):
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    config = {"model_type": "bert", "num_hidden_layers": 1, "architectures": ["BertModel"]}
    config["auto_map"] = {"AutoConfig": "own.Config", "TFAutoModel": "own.Model"}
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert type(trace(recognise(tmp_path)).owner).__name__ == "TFBertModel"
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("llama", "no TensorFlow version"),
        ("BertForMaskLM", "nearest.*TFBertForMaskedLM"),
        ("bertt", "cannot be reached.*nearest architectures: bert"),
        ("google-bert/bert-base-cased", "cannot be reached"),
    ],
)
def test_offline_a_name_gets_a_next_step(name, message, monkeypatch, tmp_path):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    huggingface_hub.utils.reset_sessions()
    try:
        with pytest.raises(InputError, match=message):
            trace(recognise(name))
    finally:
        huggingface_hub.utils.reset_sessions()


@pytest.mark.needs_hub
def test_a_pre_training_head_from_the_hub_is_kept_only_on_request():
    model = ModelRef("bert", "hub", "google-bert/bert-base-cased", shrunken=True)
    assert trace(model).output_names == ("last_hidden_state",)
    assert trace(model, outputs=("logits",)).output_names == ("logits",)


@pytest.mark.needs_hub
def test_exploring_a_hub_model_downloads_its_config_alone(monkeypatch, tmp_path):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    name = "distilbert/distilgpt2"
    traced = trace(ModelRef(name, "hub", name))
    assert type(traced.owner).__name__ == "TFGPT2LMHeadModel"
    assert traced.has_weights
    assert [file.name for file in tmp_path.glob("*/snapshots/*/*")] == ["config.json"]

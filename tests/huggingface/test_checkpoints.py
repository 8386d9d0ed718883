"""Pretrained weights load exactly, from every format, or not at all."""

import json
import re

import h5py
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from tfviz.errors import InputError
from tfviz.sources import open_source
from tfviz.sources.huggingface import recognise, trace
from tfviz.sources.inputs import as_specs

IDS = np.array([[3, 9, 1, 17, 4]], np.int32)
INPUTS = as_specs({"input_ids": IDS.shape})


@pytest.fixture(scope="module")
def model():
    from transformers import DistilBertConfig, TFDistilBertForTokenClassification

    config = DistilBertConfig(vocab_size=20, dim=8, hidden_dim=12, n_layers=1, n_heads=2)
    config.architectures = ["DistilBertForTokenClassification"]
    built = TFDistilBertForTokenClassification(config)
    built.build_in_name_scope()
    generator = np.random.default_rng(0)
    built.set_weights([generator.standard_normal(weight.shape) for weight in built.weights])
    return built


def as_pytorch_saves_it(model):
    tensors = {}
    for weight in model.weights:
        path, _, kind = weight.name.removesuffix(":0").partition("/")[2].rpartition("/")
        name = f"{re.sub(r'/|_._', '.', path)}.{'bias' if kind in ('bias', 'beta') else 'weight'}"
        tensors[name] = np.ascontiguousarray(weight.numpy().T if kind == "kernel" else weight.numpy())
    return tensors


def save_for_pytorch(model, folder, tensors):
    model.config.save_pretrained(folder)
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})


def logits(source):
    import tensorflow as tf

    traced = trace(source, INPUTS, with_values=True)
    assert traced.has_weights
    return traced.function(tf.constant(IDS))[0].numpy()


def assert_same_model(source, model):
    np.testing.assert_allclose(logits(source), model(IDS).logits, rtol=1e-5, atol=1e-5)


def test_a_live_model_keeps_its_weights(model):
    assert_same_model(model, model)


@pytest.mark.parametrize("safetensors", [False, True])
@pytest.mark.parametrize("shard_size", ["1GB", "17KB"])
def test_weights_that_tensorflow_saved(model, tmp_path, safetensors, shard_size):
    model.save_pretrained(tmp_path, safe_serialization=safetensors, max_shard_size=shard_size)
    assert_same_model(recognise(tmp_path), model)


def test_weights_that_pytorch_saved(model, tmp_path):
    save_for_pytorch(model, tmp_path, as_pytorch_saves_it(model))
    assert_same_model(recognise(tmp_path), model)


def test_shards_that_pytorch_saved(model, tmp_path):
    model.config.save_pretrained(tmp_path)
    tensors = as_pytorch_saves_it(model)
    shard_of = {name: f"part{index % 2}.safetensors" for index, name in enumerate(tensors)}
    for shard in set(shard_of.values()):
        save_file({name: tensors[name] for name in tensors if shard_of[name] == shard}, tmp_path / shard)
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shard_of}))
    assert_same_model(recognise(tmp_path), model)
    (tmp_path / "part1.safetensors").unlink()
    with pytest.raises(InputError, match="lacks the shard part1"):
        logits(recognise(tmp_path))


def test_a_missing_weight_is_an_error(model, tmp_path):
    tensors = as_pytorch_saves_it(model)
    del tensors["classifier.bias"]
    save_for_pytorch(model, tmp_path, tensors)
    with pytest.raises(InputError, match=r"lacks 1 of the \d+ weights.*classifier/bias"):
        logits(recognise(tmp_path))


def test_a_missing_weight_that_no_output_needs_is_no_error(tmp_path):
    from transformers import BertConfig, TFBertModel

    sizes = {"hidden_size": 8, "intermediate_size": 12, "num_hidden_layers": 1, "num_attention_heads": 2}
    body = TFBertModel(BertConfig(vocab_size=20, **sizes), add_pooling_layer=False)
    expected = body(IDS).last_hidden_state
    body.save_pretrained(tmp_path, safe_serialization=True)
    with pytest.raises(InputError, match="pooler/dense/kernel"):
        trace(recognise(tmp_path), INPUTS, with_values=True)
    traced = trace(recognise(tmp_path), INPUTS, ("last_hidden_state",), with_values=True)
    np.testing.assert_allclose(traced.function(IDS)[0], expected, atol=1e-5)


def test_a_weight_of_another_shape_is_an_error(model, tmp_path):
    save_for_pytorch(
        model, tmp_path, as_pytorch_saves_it(model) | {"classifier.bias": np.ones(5, np.float32)}
    )
    with pytest.raises(InputError, match="Cannot load the weights"):
        logits(recognise(tmp_path))


@pytest.mark.parametrize(
    ("file", "message"),
    [
        ("model.safetensors", "Cannot load the weights"),
        ("tf_model.h5", "Cannot load the weights"),
        ("pytorch_model.bin", "never opens pickled"),
    ],
)
def test_unreadable_weights_are_an_error_only_once_they_are_needed(model, tmp_path, file, message):
    model.config.save_pretrained(tmp_path)
    (tmp_path / file).write_bytes(b"\x10\x00\x00")
    assert trace(recognise(tmp_path), INPUTS).output_names == ("logits",)
    with pytest.raises(InputError, match=message):
        logits(recognise(tmp_path))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda weight: {"weight": np.ascontiguousarray(weight.T)}, "`classifier.weight` has another shape"),
        (lambda weight: {"weight": weight.astype("int8")}, "`classifier.weight` is int8"),
        (lambda weight: {"weight_scale": weight[0]}, "no place for `classifier.weight_scale`"),
    ],
)
def test_a_tensor_that_would_be_misread_is_refused_by_name(model, tmp_path, change, message):
    tensors = as_pytorch_saves_it(model)
    changed = {f"classifier.{name}": one for name, one in change(tensors["classifier.weight"]).items()}
    save_for_pytorch(model, tmp_path, tensors | changed)
    with pytest.raises(InputError, match=message):
        logits(recognise(tmp_path))


@pytest.mark.parametrize("safetensors", [False, True])
def test_tensorflows_own_files_are_not_reshaped_either(model, tmp_path, safetensors):
    model.save_pretrained(tmp_path, safe_serialization=safetensors)
    if safetensors:
        tensors = load_file(tmp_path / "model.safetensors")
        turned = {name: np.ascontiguousarray(one.T) for name, one in tensors.items() if "lin1/kernel" in name}
        save_file(tensors | turned, tmp_path / "model.safetensors", {"format": "tf"})
    else:
        with h5py.File(tmp_path / "tf_model.h5", "r+") as file:
            name = file.visit(lambda name: name if "lin1/kernel" in name else None)
            file[name] = file.pop(name)[()].T
    with pytest.raises(InputError, match=r"lin1/kernel.* has another shape"):
        logits(recognise(tmp_path))


GPT2 = {"model_type": "gpt2", "architectures": ["GPT2LMHeadModel"], "n_layer": 1, "n_embd": 8, "n_head": 2}
MISTRAL = {"model_type": "mistral", "num_hidden_layers": 1, "hidden_size": 64, "vocab_size": 20}


@pytest.mark.parametrize(
    ("config", "setting", "value"),
    [
        (GPT2, "tie_word_embeddings", False),
        (GPT2, "scale_attn_weights", False),
        (GPT2, "quantization_config", {"quant_method": "bitsandbytes"}),
        ({"model_type": "bert"}, "position_embedding_type", "relative_key"),
        (MISTRAL, "rope_parameters", {"rope_type": "yarn", "factor": 4}),
        (MISTRAL, "sliding_window", 4),
        (MISTRAL, "head_dim", 4),
    ],
)
def test_a_setting_that_would_be_ignored_is_refused_by_name(tmp_path, config, setting, value):
    (tmp_path / "config.json").write_text(json.dumps(config | {setting: value}))
    with pytest.raises(InputError, match=f"`{setting}`"):
        trace(recognise(tmp_path), INPUTS)


def test_rope_parameters_are_honoured(tmp_path):
    rope = {"rope_parameters": {"rope_type": "default", "rope_theta": 5e5}}
    (tmp_path / "config.json").write_text(json.dumps(MISTRAL | rope))
    assert trace(recognise(tmp_path), INPUTS).owner.config.rope_theta == 5e5


@pytest.mark.parametrize(("model_type", "longest"), [("bert", 20), ("roberta", 18)])
def test_a_sequence_past_the_table_of_positions_is_refused(tmp_path, model_type, longest):
    sizes = {"num_hidden_layers": 1, "hidden_size": 24, "max_position_embeddings": 20}
    (tmp_path / "config.json").write_text(json.dumps({"model_type": model_type, **sizes}))
    with pytest.raises(InputError, match="shorter by 3"):
        open_source(tmp_path, {"input_ids": (1, longest + 3)})
    assert open_source(tmp_path, {"input_ids": (1, longest)}).program.inputs[0].shape == (1, longest)


@pytest.mark.needs_hub
def test_the_weights_are_of_the_commit_whose_config_was_lowered():
    source = open_source("sentence-transformers/all-MiniLM-L6-v2", {"input_ids": (1, 32)})
    assert re.fullmatch("[0-9a-f]{40}", source.program.revision)
    assert source._request.model.revision == source.program.revision

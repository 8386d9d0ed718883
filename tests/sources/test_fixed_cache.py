"""A decoder's step with a cache of fixed size, called in a loop."""

import numpy as np
import pytest
import transformers

import tfviz
from tfviz.sources import huggingface
from tfviz.sources.huggingface import fixed_cache
from tfviz.sources.inputs import as_specs

SIZES = {"vocab_size": 50, "hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
PARTICULAR = {
    "gptj": {"rotary_dim": 4},
    "mistral": {"intermediate_size": 16, "num_key_value_heads": 1, "head_dim": 8},
    "opt": {"ffn_dim": 16, "word_embed_proj_dim": 16},
    "xglm": {"ffn_dim": 16},
}


def config_of(architecture, **settings):
    sizes = SIZES | {"max_position_embeddings": 32} | PARTICULAR.get(architecture, {}) | settings
    return transformers.AutoConfig.for_model(architecture, **sizes)


def with_large_weights(architecture):
    """With the usual small weights, attention is nearly uniform and would hide a wrong position."""
    model = transformers.TFAutoModelForCausalLM.from_config(config_of(architecture))
    model.build_in_name_scope()
    random = np.random.default_rng(0)
    model.set_weights([random.normal(0, 0.4, weight.shape) for weight in model.get_weights()])
    return model


@pytest.mark.parametrize("architecture", fixed_cache.ARCHITECTURES)
def test_steps_until_the_cache_is_full_equal_one_whole_pass(architecture):
    model = with_large_weights(architecture)
    ids = np.random.default_rng(1).integers(3, 50, (2, 9), np.int32)
    specs = as_specs(["input_ids=2,3", "past_length", "past_key_values=9"])
    step = huggingface.trace(model, specs).function
    # Unused slots may hold anything finite.
    cache = [np.full(tensor.shape, 7, np.float32) for tensor in step.outputs[1:]]
    pieces = []
    for start in (0, 3, 6):
        logits, *cache = step(ids[:, start : start + 3], np.int32(start), *cache)
        pieces.append(logits)
    np.testing.assert_allclose(np.concatenate(pieces, 1), model(ids).logits, atol=1e-4)


def test_a_padded_prompt_and_single_tokens_run_as_tosa():
    model = with_large_weights("gpt2")
    prefill, decode = (
        tfviz.lower(model, inputs={"input_ids": (1, n), "past_length": (), "past_key_values": 6}, repair=True)
        for n in (4, 1)
    )
    assert [tensor.shape for tensor in decode.inputs[2:]] == [tensor.shape for tensor in decode.outputs[1:]]
    ids = np.int32([[5, 9, 7, 30]])
    padded = np.int32([[5, 9, 0, 0]])
    _, cache = prefill.evaluate([padded, 0, np.zeros(prefill.inputs[2].shape)]).values()
    for at in (2, 3):
        logits, cache = decode.evaluate([ids[:, at : at + 1], at, cache]).values()
    np.testing.assert_allclose(logits[0, 0], model(ids).logits[0, 3], atol=1e-4)
    assert prefill.check()
    for length in (-1, 6):
        with pytest.raises(tfviz.InputError, match="from 0 to 5"):
            decode.evaluate([ids[:, :1], length, cache])


@pytest.mark.slow
def test_a_quantized_step_refuses_a_length_past_the_cache():
    cache = np.random.default_rng(0).normal(size=(2, 1, 2, 6, 8)).astype("float32")
    sample = {"input_ids": [[3]], "past_length": 2, "past_key_values.0": cache}
    inputs = ["input_ids=1,1", "past_length", "past_key_values=6"]
    step = tfviz.lower(
        with_large_weights("gpt2"), "tflite", inputs=inputs, quantize="int8", calibration=[sample]
    )
    assert step.evaluate(sample)["logits"].shape == (1, 1, 50)
    with pytest.raises(tfviz.InputError, match="from 0 to 5"):
        step.evaluate(sample | {"past_length": 6})


def test_a_survey_reads_its_own_csv_of_steps(tmp_path):
    config_of("gpt2").save_pretrained(tmp_path / "decoder")
    (tmp_path / "models.txt").write_text(
        "decoder input_ids=1,1 past_length past_key_values=8\ndecoder input_ids=1,1 past_key_values"
    )
    options = {"targets": "stablehlo", "workers": 1, "cache": False, "progress": False}
    first = tfviz.survey(tmp_path / "models.txt", **options)
    first.to_csv(tmp_path / "table.csv")
    again = tfviz.survey(tmp_path / "table.csv", **options)
    columns = ["status", "inputs", "ops"]
    assert again.table()[columns].equals(first.table()[columns]) and again.table().status[0] == "complete"


def test_the_inputs_that_a_step_lists_give_the_same_step():
    config = config_of("opt")
    first = tfviz.lower(config, inputs=["input_ids=1,1", "past_length", "past_key_values=8"], passes=[])
    listed = {tensor.name: tensor.shape for tensor in first.inputs}
    assert tfviz.lower(config, inputs=listed, passes=[]).inputs == first.inputs
    with pytest.raises(tfviz.InputError, match="does not fit"):
        tfviz.lower(config, inputs=listed | {"past_key_values.0.1": (1, 2, 9, 8)})
    with pytest.raises(tfviz.InputError, match="does not fit"):
        tfviz.lower(config, inputs=listed | {"past_key_values.0.1": "1,2,8,8:int8"})
    with pytest.raises(tfviz.InputError, match="both whole and in parts"):
        tfviz.lower(config, inputs=listed | {"past_key_values": 8})


@pytest.mark.parametrize(
    ("config", "inputs", "words"),
    [
        (config_of("gpt2"), "input_ids=1,1 past_key_values=8", "also needs the input `past_length`"),
        (config_of("gpt2"), "input_ids=1,1 past_length past_key_values", "one number of slots"),
        (config_of("gpt2"), "input_ids=?,1 past_length past_key_values=8", "fixed sizes"),
        (config_of("gpt2"), "input_ids=1,9 past_length past_key_values=8", "cannot hold 9 tokens"),
        (config_of("gpt2"), "input_ids=1,1 past_length past_key_values=33", "at most 32 slots"),
        (config_of("gpt2"), "input_ids=1,1 position_ids past_length past_key_values=8", "follows from"),
        (config_of("gptj"), "input_ids=1,2 past_length past_key_values=32", "at most 30 slots"),
        (config_of("mistral", sliding_window=4), "input_ids=1,1 past_length past_key_values=8", "at most 4"),
        (config_of("roberta"), "input_ids=1,1 past_length past_key_values=8", "this is roberta"),
    ],
)
def test_a_step_that_would_be_wrong_is_refused(config, inputs, words):
    with pytest.raises(tfviz.InputError, match=words):
        tfviz.lower(config, inputs=inputs.split())

"""Building and tracing: heads, inputs, outputs, and the shrunken form that checks use."""

from dataclasses import replace

import numpy as np
import psutil
import pytest
import transformers

from tfviz.checks.inputs.sampling import sample
from tfviz.errors import InputError
from tfviz.record.tensor import Tensor
from tfviz.sources.huggingface import recognise, trace
from tfviz.sources.huggingface.architectures import ARCHITECTURES
from tfviz.sources.huggingface.configs import choose_class, load_config
from tfviz.sources.huggingface.domains import domain_of
from tfviz.sources.inputs import as_specs


def shrunken(name):
    return replace(recognise(name), shrunken=True)


def inputs_of(traced):
    arguments = zip(traced.input_names, traced.function.inputs, strict=False)
    return tuple(Tensor(name, tuple(tensor.shape), tensor.dtype.name) for name, tensor in arguments)


def run(model, traced):
    import tensorflow as tf

    values = sample(inputs_of(traced), traced.domains, seed=0)
    return [output.numpy() for output in traced.function(*map(tf.constant, values.values()))]


@pytest.mark.parametrize(
    "name", ["blip", "cvt", "esm", "funnel", "hubert", "longformer", "vision-text-dual-encoder", "wav2vec2"]
)
@pytest.mark.slow
def test_an_awkward_architecture_runs_in_its_shrunken_form(name):
    traced = trace(shrunken(name), with_values=True)
    outputs = run(shrunken(name), traced)
    assert all(np.isfinite(output).all() for output in outputs)
    assert 0.05 < max(outputs, key=np.size).std() < 20
    assert sum(np.prod(variable.shape) for variable in traced.function.variables) < 500_000


@pytest.mark.slow
def test_every_default_config_is_one_that_its_class_accepts():
    for name in ARCHITECTURES:
        config = load_config(recognise(name))
        assert choose_class(recognise(name), config)[0](config).input_signature


def test_a_wide_model_allocates_no_weights():
    from transformers import MistralConfig

    trace(shrunken("mistral"))
    before = psutil.Process().memory_info().rss
    traced = trace(recognise(MistralConfig(num_hidden_layers=2)))
    weight_bytes = 4 * sum(np.prod(variable.shape) for variable in traced.function.variables)
    assert weight_bytes > 2e9
    assert psutil.Process().memory_info().rss - before < weight_bytes / 10


def test_seeded_weights_repeat_and_are_never_splats():
    first, again, other = (trace(shrunken("distilbert"), with_values=True, seed=seed) for seed in (1, 1, 2))
    for one, same, different in zip(
        first.owner.weights, again.owner.weights, other.owner.weights, strict=True
    ):
        assert np.array_equal(one, same)
        assert not np.array_equal(one, different)
        assert np.ptp(one.numpy()) > 0


def test_exactly_the_given_inputs_feed_the_head_that_was_named():
    specs = as_specs({"attention_mask": (3, 5), "input_ids": "3,5:int64"})
    traced = trace(shrunken("BertForQuestionAnswering"), specs)
    assert inputs_of(traced) == (
        Tensor("attention_mask", (3, 5), "int32"),
        Tensor("input_ids", (3, 5), "int64"),
    )
    assert traced.output_names == ("start_logits", "end_logits")


def test_naming_an_output_turns_it_on():
    traced = trace(shrunken("bert"), outputs=("hidden_states.1", "pooler_output"))
    assert traced.output_names == ("hidden_states.1", "pooler_output")


def test_a_head_that_tensorflow_lacks_is_dropped_with_a_note():
    from transformers import GPT2Config

    traced = trace(recognise(GPT2Config(n_layer=1, architectures=["GPT2ForQuestionAnswering"])))
    assert any("GPT2ForQuestionAnswering has no TensorFlow version" in note for note in traced.notes)


@pytest.mark.parametrize(
    ("name", "given", "fitted"),
    [("vit", "pixel_values=2,3,224,224", (2, 3, 32, 32)), ("bert", "input_ids=3,512", (3, 100))],
)
def test_full_size_inputs_are_fitted_to_the_shrunken_form(name, given, fitted):
    traced = trace(shrunken(name), as_specs(given), with_values=True)
    assert inputs_of(traced)[0].shape == fitted
    assert len(run(shrunken(name), traced)[0]) == fitted[0]


@pytest.mark.parametrize(
    ("inputs", "outputs", "message"),
    [
        ("input_id=1,4", (), "Unknown input 'input_id'.*input_ids"),
        ("input_ids=4", (), "needs 2 dimensions"),
        ("input_ids=1,4:float32", (), "int32 or int64"),
        ("attention_mask=1,4", (), "cannot be traced.*usual inputs are input_ids"),
        (None, ("logits",), "Unknown output 'logits'.*last_hidden_state"),
    ],
)
def test_a_wrong_input_or_output_lists_the_right_ones(inputs, outputs, message):
    with pytest.raises(InputError, match=message):
        trace(shrunken("bert"), as_specs(inputs), outputs)


def test_sample_inputs_are_what_a_tokenizer_could_give():
    inputs = (Tensor("input_ids", (4, 12), "int32"), Tensor("attention_mask", (4, 12), "int32"))
    config = load_config(recognise("roberta"))
    ids, mask = sample(inputs, {one.name: domain_of(one.name, config) for one in inputs}, seed=3).values()
    assert ids.min() >= 0 and 1000 < ids.max() < 50_265
    assert mask[:, 0].all() and not mask[:, -1].any() and (np.diff(mask) <= 0).all()
    assert (ids[mask == 0] == 1).all()
    assert (ids == 2).sum() == 4 and (ids[range(4), mask.sum(1) - 1] == 2).all()


@pytest.mark.parametrize("name", ["BartForSequenceClassification", "BlipVisionModel"])
def test_a_class_with_unusual_needs_runs(name):
    assert np.isfinite(run(shrunken(name), trace(shrunken(name), with_values=True))[0]).all()


def test_a_model_made_of_two_others_runs():
    from transformers import GPT2Config, VisionEncoderDecoderConfig, ViTConfig

    config = VisionEncoderDecoderConfig.from_encoder_decoder_configs(ViTConfig(), GPT2Config())
    config.architectures = ["VisionEncoderDecoderModel"]
    assert run(shrunken(config), trace(shrunken(config), with_values=True))[0].shape == (1, 8, 211)


@pytest.mark.parametrize(
    ("name", "architecture", "settings", "expected"),
    [
        ("token_type_ids", "bert", {}, (0, 1)),
        ("token_type_ids", "deberta-v2", {}, None),
        ("input_ids", "idefics", {"vocab_size": 50, "additional_vocab_size": 2}, (0, 51)),
    ],
)
def test_the_range_of_an_input_has_every_value_that_the_model_takes(name, architecture, settings, expected):
    assert domain_of(name, transformers.AutoConfig.for_model(architecture, **settings)).range == expected

"""Calibration data in each form that users have it, and what is refused."""

import itertools

import numpy as np
import pytest

from tfviz import InputError, limits
from tfviz.quantization.samples import Samples, require_readable
from tfviz.record.tensor import Tensor

IMAGE, IDS = Tensor("x", (1, 2, 3), "float32"), Tensor("ids", (1, 4), "int32")
IMAGES = np.random.default_rng(0).normal(size=(6, 2, 3)).astype("float32")
TOKENS = np.arange(24).reshape(6, 4)


def read(calibration, *inputs):
    require_readable(calibration)
    samples = Samples(calibration, inputs or [IMAGE], lambda *_: None)
    return [np.stack(arrays) for arrays in zip(*(sample.values() for sample in samples), strict=True)]


def saved(save, *arrays, **named):
    def write(folder):
        with (folder / "samples.NPZ").open("wb") as stream:
            save(stream, *arrays, **named)
        return folder / "samples.NPZ"

    return write


@pytest.mark.parametrize(
    "form",
    [
        lambda _: IMAGES,
        lambda _: IMAGES[:, None].astype(">f8"),
        lambda _: {"x:0": IMAGES.tolist()},
        lambda _: list(IMAGES),
        lambda _: IMAGES.tolist(),
        lambda _: ([image[None]] for image in IMAGES),
        lambda _: lambda: ({"x": image} for image in IMAGES),
        lambda _: [IMAGES[:4], IMAGES[4:]],
        saved(np.savez, x=IMAGES),
        saved(np.savez_compressed, np.asfortranarray(IMAGES)),
        saved(np.save, IMAGES),
    ],
)
def test_every_form_gives_the_same_samples(form, tmp_path):
    [found] = read(form(tmp_path))
    assert found.dtype == np.float32 and np.array_equal(found, IMAGES[:, None])


def test_several_inputs_and_batches():
    for calibration in ({"ids": TOKENS, "x": IMAGES}, zip(IMAGES, TOKENS, strict=True)):
        images, ids = read(calibration, IMAGE, IDS)
        assert np.array_equal(images[:, 0], IMAGES) and np.array_equal(ids[:, 0], TOKENS)
    assert np.array_equal(read(IMAGES, Tensor("x", (4, 2, 3), "float32"))[0], IMAGES[None, :4])
    for calibration in (IMAGES, [IMAGES[:4], IMAGES[4:]]):
        assert read(calibration, Tensor("x", (None, None, 3), "float32"))[0].shape == (6, 1, 2, 3)
    files = Samples(np.resize(IMAGES, (20, 2, 3)), [Tensor("x", (8, 2, 3), "float32")], lambda *_: None).files
    assert (files.count, files.per_call, files.held_out) == (2, 8, [1])


@pytest.mark.parametrize(
    ("calibration", "words"),
    [
        (None, "needs typical inputs"),
        (7, "of the type int"),
        ([], "is empty"),
        (lambda: None, "gives no samples"),
        (IMAGES[0], r"Give it the shape \(N, 2, 3\)"),
        (IMAGES.transpose(0, 2, 1), r"has the shape \(6, 3, 2\)"),
        ([IMAGES[0], IMAGES[1, :1]], "as the samples before it"),
        (IMAGES.astype("uint8"), "is uint8, and the model takes float32"),
        ({"image": IMAGES}, "Unknown input 'image'. Choose from: x"),
        (list(zip(IMAGES, TOKENS, strict=True)), "Leave out the labels"),
        (np.where(np.arange(6)[:, None, None] == 4, np.nan, IMAGES), "Sample 4 .* has NaN"),
        (IMAGES.astype("float64") * 1e300, "Sample 0 .* float32 cannot hold"),
        (np.zeros_like(IMAGES), "one value throughout"),
    ],
)
def test_bad_data_is_refused(calibration, words):
    with pytest.raises(InputError, match=words):
        read(calibration)


def test_bad_data_for_several_inputs_is_refused():
    for calibration, words in (
        ({"x": IMAGES}, "lacks the input `ids`"),
        ({"x": IMAGES, "ids": TOKENS[:5]}, "6 for 'x', 5 for 'ids'"),
        ({"x": IMAGES, "ids": TOKENS << 40}, "int32 cannot hold"),
    ):
        with pytest.raises(InputError, match=words):
            read(calibration, IMAGE, IDS)


def test_a_file_is_read_without_pickle_and_a_damaged_one_is_named(tmp_path):
    file = saved(np.savez, x=np.array([{}], object))(tmp_path)
    with pytest.raises(InputError, match="only pickle could read"):
        read(file)
    whole = saved(np.savez, x=IMAGES)(tmp_path).read_bytes()
    for content in (whole[:150], whole[:200] + bytes(20) + whole[220:], b"1,2,3"):
        file.write_bytes(content)
        with pytest.raises(InputError, match=r"numpy\.savez"):
            read(file)


def test_an_endless_iterator_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "CALIBRATION_SAMPLES", 50)
    with pytest.raises(InputError, match="limit of 50 samples"):
        read(itertools.cycle(IMAGES))


@pytest.mark.parametrize("count", [1, 15, 16, 33, 999])
def test_held_out_samples_are_spread_and_never_calibrate(count):
    files = Samples(np.resize(IMAGES, (count, 2, 3)), [IMAGE], lambda *_: None).files
    assert sorted(files.held_out + files.calibrating) == list(range(count))
    assert len(files.held_out) == (0 if count < 16 else min(count // 4, 200))
    assert count < 16 or (files.held_out[0] < count / 4 and files.held_out[-1] > count * 3 / 4)

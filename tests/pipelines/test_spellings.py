import random

import pytest

from tfviz.errors import InputError
from tfviz.pipelines import Pass, from_spec, parse_passes, pipeline_text, registry, resolve
from tfviz.targets import TARGETS

WANTED = "inline,func.func(tosa-legalize-tf),canonicalize{top-down=true max-iterations=3}"


@pytest.mark.parametrize(
    "spelling",
    [
        ["inline", "tosa-legalize-tf", "canonicalize{top-down=true max-iterations=3}"],
        ["--inline", "-tosa-legalize-tf", "--canonicalize='top-down=true max-iterations=3'"],
        ["tf-opt", "in.mlir", "-o", "out", "--pass-pipeline", WANTED],
        WANTED,
        f"builtin.module({WANTED})",
        "module(inline, func(tosa-legalize-tf),\r\n canonicalize{top-down=true  max-iterations=3})",
        "\ufeffINLINE\n\nTosa_Legalize_TF\ncanonicalize{top-down=true max-iterations=3}\n",
        '-inline -tosa-legalize-tf -canonicalize="top-down=true max-iterations=3"',
        "—inline –tosa-legalize-tf --canonicalize=“top-down=true max-iterations=3”",
        "--inline --tosa-legalize-tf --canonicalize{top-down=true max-iterations=3}",
        "$ ./bazel-bin/tf-opt --inline \\\r\n  --tosa-legalize-tf \\\n"
        "  --canonicalize='top-down=true max-iterations=3' --mlir-print-ir-after-all in.mlir -o out 2> log",
        f"tf-opt model.mlir --pass-pipeline='builtin.module({WANTED})' > out.mlir",
        f"bazel run -c opt //tensorflow/compiler/mlir:tf-opt -- -p '{WANTED}' in.mlir",
        "tf-mlir-translate --graphdef-to-mlir a.pb --tf-output-arrays=y | tf-opt --inline | "
        "tf-opt --tosa-legalize-tf --canonicalize='top-down=true max-iterations=3' -",
        f"// RUN: tf-opt %s -split-input-file -pass-pipeline='{WANTED}' | FileCheck %s --check-prefix=A",
    ],
)
def test_every_spelling_gives_the_same_passes(spelling):
    assert pipeline_text(parse_passes(spelling)) == WANTED


def test_nesting_is_corrected_where_a_pass_has_one_place_and_kept_where_not():
    passes = parse_passes("func.func(tf-shape-inference, cse), tf-optimize, cse")
    assert pipeline_text(passes) == "tf-shape-inference,func.func(cse),func.func(tf-optimize),cse"


def test_unknown_passes_are_refused_together_with_the_nearest_names():
    with pytest.raises(
        InputError, match=r"'tosa-legalise-tf'.*tosa-legalize-tf.*'canonicalise'.*canonicalize"
    ):
        parse_passes("--tosa-legalise-tf --cse --canonicalise")


def test_a_misspelt_pass_is_refused_for_llvm_too():
    with pytest.raises(InputError, match="xla-legalize-tf"):
        resolve("xla-legalise-tf,one-shot-bufferize", ends_in_mlir_opt=True)


@pytest.mark.parametrize(
    "text", ["func.func(cse", "cse)", "cse{a=1", "--cse 'open", "a(" * 500, "cse," * 1001, 5, [None]]
)
def test_malformed_or_oversized_pipelines_are_refused(text):
    with pytest.raises(InputError):
        parse_passes(text)


@pytest.mark.parametrize("name", registry.REMOVED)
def test_a_removed_pass_gets_its_equivalent_and_a_note(name):
    pipeline = resolve(f"--{name}")
    assert pipeline.passes == parse_passes(registry.REMOVED[name])
    assert name in pipeline.notes[0]


def test_mlir_opt_takes_over_at_bufferization():
    tools = {one.name: one.tool for one in TARGETS["llvm"].passes}
    assert (tools["hlo-legalize-to-linalg"], tools["one-shot-bufferize"]) == ("", "mlir-opt")
    assert tools["reconcile-unrealized-casts"] == "mlir-opt"


def test_random_pipelines_round_trip_through_both_spellings():
    draw = random.Random(0)
    names = sorted(set(registry.anchors()) - set(registry.NAMED_PIPELINES))
    for _ in range(100):
        options = ["", "a=1", "a=1,2 b=x-y", "inner={c=2}"]
        passes = parse_passes([Pass(name, draw.choice(options)) for name in draw.sample(names, 5)])
        assert parse_passes(pipeline_text(passes)) == passes
        assert parse_passes(" ".join(one.flag for one in passes)) == passes
        assert tuple(from_spec(one.spec) for one in passes) == passes


def test_random_text_is_read_or_refused():
    draw = random.Random(1)
    pieces = [
        "cse",
        "--cse",
        "func.func",
        "(",
        ")",
        "{",
        "}",
        ",",
        " ",
        "'",
        "\\\n",
        "|",
        "=",
        "-o",
        "tf-opt",
    ]
    refused = 0
    for _ in range(1000):
        try:
            passes = parse_passes("".join(draw.choices(pieces, k=draw.randint(1, 8))))
        except InputError:
            refused += 1
        else:
            assert {one.name for one in passes} <= {"cse"}
    assert 0 < refused < 1000

"""StableHLO."""

from tfviz.targets.formats import portable
from tfviz.targets.legalizers import XLA_LEGALIZER
from tfviz.targets.model import Specification, Target
from tfviz.targets.runners.iree import IREE
from tfviz.targets.runners.xla import XLA

_OPS = """
    abs add after_all all_gather all_reduce all_to_all and atan2 batch_norm_grad batch_norm_inference
    batch_norm_training bitcast_convert broadcast broadcast_in_dim case cbrt ceil cholesky clamp
    collective_broadcast collective_permute compare complex composite concatenate convert convolution
    cosine count_leading_zeros create_token custom_call divide dot dot_general dynamic_broadcast_in_dim
    dynamic_conv dynamic_gather dynamic_iota dynamic_pad dynamic_reshape dynamic_slice
    dynamic_update_slice einsum exponential exponential_minus_one fft floor gather get_dimension_size
    get_tuple_element if imag infeed iota is_finite log log_plus_one logistic map maximum minimum multiply
    negate not optimization_barrier or outfeed pad partition_id popcnt power real real_dynamic_slice recv
    reduce reduce_precision reduce_scatter reduce_window remainder replica_id reshape reverse rng
    rng_bit_generator round_nearest_afz round_nearest_even rsqrt scatter select select_and_scatter send
    set_dimension_size shift_left shift_right_arithmetic shift_right_logical sign sine slice sort sqrt
    subtract tan tanh torch_index_select transpose triangular_solve tuple unary_einsum uniform_dequantize
    uniform_quantize while xor"""

STABLEHLO = Specification(
    "StableHLO",
    frozenset({"stablehlo", "func", *portable.HELPER_DIALECTS}),
    private_calls=("stablehlo.custom_call", "mhlo.custom_call"),
    validate=lambda text, means, _: portable.validate(text, means),
    name_key=portable.NAME_KEY,
    ops=frozenset(f"stablehlo.{name}" for name in _OPS.split()),
    counterparts={
        "tf.Exp": "stablehlo.exponential",
        "tf.GatherV2": "stablehlo.gather",
        "tf.IfRegion": "stablehlo.if",
        "tf.Sigmoid": "stablehlo.logistic",
        "tf.Tanh": "stablehlo.tanh",
        "tf.WhileRegion": "stablehlo.while",
    },
)

TARGET = Target(
    "stablehlo",
    "StableHLO",
    "tf-lower-to-mlprogram-and-hlo",
    XLA_LEGALIZER,
    STABLEHLO,
    XLA,
    converters={"mhlo": "hlo-legalize-to-stablehlo"},
    marker_dialects=("stablehlo", "mhlo", "chlo"),
    other_runners=(IREE,),
    binary_writers={".mlirbc": portable.write_artifact},
    order=10,
)

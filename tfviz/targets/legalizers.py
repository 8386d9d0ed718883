"""TensorFlow's two legalizers, and what is known of those in the wheel without running them."""

from collections.abc import Sequence
from dataclasses import dataclass

from tfviz.pipelines import Pass

SOURCE_DIALECTS = ("tf", "tfl")
"""Those that models come in."""


@dataclass(frozen=True, eq=False)
class Legalizer:
    """A pass that takes ops out of the `tf` dialect."""

    name: str
    dialects: tuple[str, ...]
    """Those that it leads to."""
    pipelines: tuple[str, ...]
    """The named pipelines that hold it."""
    keywords: tuple[str, ...]
    """Words in the names of the passes around it."""
    fusion: str = ""
    """A pass before it that lowers pairs of ops, and so has nothing to do in a probe of one."""
    patterns: frozenset[str] | None = None
    """The ops that it has a pattern for, where they are few enough to list."""
    lowers_control_flow: bool = True
    shape_inference: str = ""
    """A pass that adds a `tensor.cast` after an op that was lowered to the wrong shape."""


_TOSA_PATTERNS = frozenset(
    f"tf.{name}"
    for name in """
    Abs Add AddN AddV2 All Any ArgMax Assert AvgPool BatchMatMulV2 BatchToSpaceND BiasAdd BitwiseAnd
    BitwiseOr BitwiseXor BroadcastTo Cast Ceil ConcatV2 Const Conv2D Conv2DBackpropInput Conv3D Cos
    DepthToSpace DepthwiseConv2dNative Elu Equal Erf Exp ExpandDims FakeQuantWithMinMaxArgs
    FakeQuantWithMinMaxVars Fill Floor FloorDiv FloorMod FusedBatchNorm FusedBatchNormV3 Gather GatherNd
    GatherV2 Greater GreaterEqual Identity Invert LeakyRelu LeftShift Less LessEqual Log LogSoftmax
    LogicalAnd LogicalNot LogicalOr MatMul Max MaxPool Maximum Mean Min Minimum MirrorPad Mul Neg NotEqual
    OneHot Pack Pad Pow Prod Rank RealDiv Reciprocal Relu Relu6 Reshape ResizeBilinear ResizeNearestNeighbor
    ReverseV2 RightShift Round Rsqrt SelectV2 Shape Sigmoid Sign Sin Slice Softmax SpaceToBatchND
    SpaceToDepth Split SplitV Square SquaredDifference Squeeze StopGradient StridedSlice Sub Sum Tanh Tile
    Transpose Unpack ZerosLike
    """.split()  # noqa: SIM905
)


TOSA_LEGALIZER = Legalizer(
    "tosa-legalize-tf",
    dialects=("tosa",),
    pipelines=("tf-to-tosa-pipeline",),
    keywords=("tosa",),
    fusion="tosa-fuse-bias-tf",
    patterns=_TOSA_PATTERNS,
    lowers_control_flow=False,
    shape_inference="tosa-infer-shapes",
)
XLA_LEGALIZER = Legalizer(
    "xla-legalize-tf",
    dialects=("stablehlo", "mhlo"),
    pipelines=("tf-stablehlo", "tf-lower-to-mlprogram-and-hlo"),
    keywords=("xla", "hlo"),
)
LEGALIZERS = (TOSA_LEGALIZER, XLA_LEGALIZER)


def legalizer_of(pass_name: str) -> Legalizer | None:
    """The legalizer that the pass is, holds or belongs to. Legalization starts at the first such pass."""
    return next((one for one in LEGALIZERS if pass_name in (one.name, one.fusion, *one.pipelines)), None)


def first_legalizing(passes: Sequence[Pass]) -> int:
    return next((index for index, one in enumerate(passes) if legalizer_of(one.name)), len(passes))


def is_fusion(one: Pass) -> bool:
    return any(one.name == legalizer.fusion for legalizer in LEGALIZERS)

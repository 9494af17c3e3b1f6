"""Tells an op that opscope lacks from a name that nobody defines."""

import re

from ..errors import OpscopeError, UnsupportedError, plain, unknown_name
from ..ops import OPS

# The ops of every ONNX opset and domain that had no counterpart here. They are listed because onnx is optional.
_LACKING = """
    Adagrad Adam Affine AffineGrid ArrayFeatureExtractor Attention Bernoulli Binarizer BitCast BlackmanWindow
    CastMap CategoryMapper CausalConvWithState CenterCropPad Col2Im Compress ConcatFromSequence Constant
    ConstantOfShape ConvInteger ConvTranspose Crop DFT DeformConv DepthToSpace DequantizePacked Det DictVectorizer
    Dropout DynamicQuantizeLinear DynamicSlice EyeLike FeatureVectorizer FlexAttention GRU GeGLU GivenTensorFill
    GlobalLpPool Gradient GridSample GroupedMatMul HammingWindow HannWindow Hardmax If ImageDecoder ImageScaler
    Imputer LRN LSTM LabelEncoder LinearAttention LinearClassifier LinearRegressor Loop LpNormalization LpPool
    MatMulInteger MaxRoiPool MaxUnpool MeanVarianceNormalization MelWeightMatrix Momentum Multinomial
    NegativeLogLikelihoodLoss NonMaxSuppression NonZero Normalizer OneHot OneHotEncoder Optional OptionalGetElement
    OptionalHasElement Pack ParametricSoftplus QLinearConv QLinearMatMul RNN RandomNormal RandomNormalLike
    RandomUniform RandomUniformLike Range RegexFullMatch Resize ReverseSequence RoiAlign RotaryEmbedding STFT
    SVMClassifier SVMRegressor ScaledTanh Scaler Scan SequenceAt SequenceConstruct SequenceEmpty SequenceErase
    SequenceInsert SequenceLength SequenceMap Shape Size SoftmaxCrossEntropyLoss SpaceToDepth SplitToSequence
    StringConcat StringNormalizer StringSplit SwiGLU TensorScatter TfIdfVectorizer TopK TreeEnsemble
    TreeEnsembleClassifier TreeEnsembleRegressor Unique Unpack Upsample ZipMap
""".split()  # noqa: SIM905
_ONNX_DOMAIN = re.compile(r"^ai\.onnx\.(ml\.|preview\.)?(training\.)?")
_OTHER_DOMAINS = ("com.microsoft.", "com.ms.", "org.pytorch.", "ai.onnx.contrib.")


def absent_op(name: str) -> OpscopeError:
    """Only an op that exists elsewhere is unsupported, so that a typo cannot leave a run green."""
    bare = _ONNX_DOMAIN.sub("", plain(name))
    if bare in map(plain, _LACKING) or plain(name).startswith(_OTHER_DOMAINS):
        return UnsupportedError(f"opscope does not have the op {name!r:.100}. See opscope.list_ops().", field="op")
    shown = _ONNX_DOMAIN.sub("", name)
    return OpscopeError(unknown_name("op", shown, [*OPS, *_LACKING], see="opscope.list_ops()"), field="op")

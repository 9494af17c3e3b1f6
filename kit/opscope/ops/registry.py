"""Every op, by each of its names."""

import re
from dataclasses import replace
from typing import TypeGuard

from ..errors import OpscopeError, UnsupportedError, plain, unknown_name
from . import contract, convert, elementwise, generate, move, normalise, reduce, scan, sort, window
from .op import Op
from .pytorch.routes import torch_routes

_FAMILIES = (reduce, scan, elementwise, normalise, contract, window, move, sort, convert, generate)

OPS: dict[str, Op] = {}
_BY_KEY: dict[str, Op] = {}


def _key(name: str) -> str:
    return name.strip().lower().removeprefix("ai.onnx.").replace("_", "")


def register(op: Op) -> Op:
    """A user's own op may replace an earlier one of its name, as when a cell runs again."""
    if (taken := op_named(op.name)) and taken.family != "user":
        raise OpscopeError(f"opscope has an op {taken.name!r} already. Give yours another name.", field="op")
    samples = tuple(replace(case, op=op.name) for case in op.samples)
    OPS[op.name] = op = replace(op, samples=samples, routes=(*op.routes, *torch_routes(op)))
    _BY_KEY.update({_key(name): op for name in (*op.aliases, op.name)})
    return op


def op_named(name: str) -> Op | None:
    """The op for its own name, ONNX's spelling of it, or an alias."""
    if _key(name) == "scatter" and name.strip() not in ("scatter", "SCATTER"):
        return OPS["scatter_elements"]  # ONNX's Scatter is the old name of this, and StableHLO's is another op.
    # Microsoft's ops mean what ONNX's of their names do, but for its Attention, which has weights, and those listed.
    bare = None if _key(name) == "com.microsoft.attention" else _BY_KEY.get(_key(name).removeprefix("com.microsoft."))
    return _BY_KEY.get(_key(name), bare)


for _family in _FAMILIES:
    for _op in _family.OPS:
        register(_op)


def find_op(name: object) -> Op:
    if isinstance(name, Op):
        return name
    if hasattr(name, "verdict"):
        raise OpscopeError("Expected an op or a Case, and got a Result. Pass its `.case`.", field="op")
    op = op_named(name) if isinstance(name, str) else None
    if op is None:
        raise OpscopeError(unknown_name("op", name, OPS, see="opscope.list_ops()"), field="op")
    return op


# The ops of every ONNX opset and domain that had no counterpart here. They are listed because onnx is optional.
_LACKING = """
    Adagrad Adam Affine AffineGrid ArrayFeatureExtractor Bernoulli Binarizer BlackmanWindow CastMap CategoryMapper
    CenterCropPad Col2Im Compress ConcatFromSequence Constant ConstantOfShape ConvInteger Crop DFT DeformConv
    DequantizePacked Det DictVectorizer Dropout DynamicSlice EyeLike FeatureVectorizer FlexAttention GRU
    GivenTensorFill Gradient GridSample HammingWindow HannWindow If ImageDecoder ImageScaler Imputer LSTM
    LabelEncoder LinearClassifier LinearRegressor Loop MaxRoiPool MelWeightMatrix Momentum Multinomial
    NonMaxSuppression NonZero Normalizer OneHotEncoder Optional OptionalGetElement OptionalHasElement Pack
    ParametricSoftplus QLinearConv RNN RandomNormal RandomNormalLike RandomUniform RandomUniformLike Range
    RegexFullMatch ReverseSequence RoiAlign STFT SVMClassifier SVMRegressor ScaledTanh Scaler Scan SequenceAt
    SequenceConstruct SequenceEmpty SequenceErase SequenceInsert SequenceLength SequenceMap Shape Size
    SplitToSequence StringConcat StringNormalizer StringSplit TfIdfVectorizer TreeEnsemble TreeEnsembleClassifier
    TreeEnsembleRegressor Unique Unpack Upsample ZipMap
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


def is_call_spec(text: object) -> TypeGuard[str]:
    """Whether it is a call, such as `softmax(r(3, 4))`. No op's name has a bracket."""
    return isinstance(text, str) and "(" in text


def reduction_meant_by(op: Op) -> str:
    """For an op across several inputs, such as max: the reduction that someone who passes one input probably means."""
    return f"reduce_{op.name}" if op.family == "elementwise" and op.inputs[-1].endswith("*") else ""

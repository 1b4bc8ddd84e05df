"""scikit-learn's MLPRegressor and MLPClassifier, alone or after scalers in a Pipeline."""

from typing import Any

import numpy as np
from sklearn.neural_network import MLPClassifier, MLPRegressor

from pspace.formats.tracing import operations as ops
from pspace.formats.tracing.operations import Value
from pspace.formats.tracing.tracer import Tracer
from pspace.model.network import Network
from pspace.support.errors import InputError, failing_as, reading, shown

_SQUASHES = {"logistic": "Sigmoid", "softmax": "Softmax", "exp": "Exp"}


def from_sklearn(source: Any) -> Network:
    *scalers, model = _steps(source) or [None]
    if not isinstance(model, MLPRegressor | MLPClassifier):
        raise InputError(f"its last step is a {type(model).__name__}, and must be an MLPRegressor or MLPClassifier")
    if not hasattr(model, "coefs_"):
        raise InputError("it has no weights yet; call `fit` first")
    if model.activation not in ("relu", "identity") and len(model.coefs_) > 1:
        raise InputError(f"its activation {shown(model.activation)} is not piecewise linear; train it with 'relu'")
    tracer = Tracer([model.coefs_[0].shape[:1]])
    x: Value = tracer.inputs[0]
    for scaler in scalers:
        with reading(f"its {type(scaler).__name__}"), failing_as("it is not fitted to the model's inputs"):
            x = _scaled(x, scaler)
    for index, (kernel, bias) in enumerate(zip(model.coefs_, model.intercepts_, strict=True)):
        with reading(f"layer {index}"):
            x = ops.dense(ops.rectify(x) if index and model.activation == "relu" else x, kernel, bias)
    last = model.out_activation_
    return tracer.network([x if last == "identity" else ops.squash(x, _SQUASHES[last])])


def _steps(source: Any) -> list[Any]:
    if source is None or isinstance(source, str):  # "passthrough"
        return []
    return [step for _, part in source.steps for step in _steps(part)] if hasattr(source, "steps") else [source]


def _scaled(x: Value, scaler: Any) -> Value:
    from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler

    transform = getattr(type(scaler), "transform", None)  # a subclass that has its own may do anything
    if transform is StandardScaler.transform:
        x = ops.subtract(x, scaler.mean_) if scaler.with_mean else x
        return ops.divide(x, scaler.scale_) if scaler.with_std else x
    if transform is RobustScaler.transform:
        x = ops.subtract(x, scaler.center_) if scaler.with_centering else x
        return ops.divide(x, scaler.scale_) if scaler.with_scaling else x
    if transform is MinMaxScaler.transform:
        x, (lo, hi) = ops.add(ops.multiply(x, scaler.scale_), scaler.min_), scaler.feature_range
    elif transform is MaxAbsScaler.transform:
        x, lo, hi = ops.divide(x, scaler.scale_), -1, 1
    else:
        raise InputError("this step is not supported; pspace reads the Standard, MinMax, MaxAbs and Robust scalers")
    return ops.clip(x, np.array(lo), np.array(hi)) if getattr(scaler, "clip", False) else x

"""scikit-learn's MLPRegressor and MLPClassifier."""

from typing import Any

from pspace.errors import InputError
from pspace.network import Network
from pspace.readers.files import reading, shown
from pspace.readers.operations import Value, dense, rectify, squash
from pspace.readers.tracer import Tracer

_SQUASHES = {"logistic": "Sigmoid", "softmax": "Softmax", "exp": "Exp"}


def from_sklearn(model: Any) -> Network:
    if not hasattr(model, "coefs_"):
        raise InputError("it has no weights yet; call `fit` first")
    if model.activation not in ("relu", "identity") and len(model.coefs_) > 1:
        raise InputError(f"its activation {shown(model.activation)} is not piecewise linear; train it with 'relu'")
    tracer = Tracer([model.coefs_[0].shape[:1]])
    x: Value = tracer.inputs[0]
    for index, (kernel, bias) in enumerate(zip(model.coefs_, model.intercepts_, strict=True)):
        with reading(f"layer {index}"):
            x = dense(rectify(x) if index and model.activation == "relu" else x, kernel, bias)
    return tracer.network([x if model.out_activation_ == "identity" else squash(x, _SQUASHES[model.out_activation_])])

"""Write keras2.zip or keras3.zip: small models as the installed Keras saves them, with its outputs at some inputs."""

import tempfile
import zipfile
from pathlib import Path

import keras
import numpy as np
from keras import layers

VERSION = 3 if hasattr(keras, "ops") else 2


def sequential(shape, *parts):
    return keras.Sequential([keras.Input(shape), *parts])


def dense():
    return sequential(
        (3,),
        *(layers.Rescaling(1 / 3, 0.5), layers.Dense(4, use_bias=False), layers.BatchNormalization(scale=False)),
        *(layers.LeakyReLU(0.1), layers.Dense(4), layers.PReLU(), layers.Dense(4)),
        *(layers.ReLU(max_value=0.3, negative_slope=0.2), layers.Dense(4, activation=layers.LeakyReLU())),
        *(layers.Dense(6, activation="leaky_relu"), layers.Dense(6, activation="relu6"), layers.GaussianNoise(0.1)),
        *(layers.Activation("relu"), layers.Identity(), layers.Dense(2)),
    )


def images():
    return sequential(
        (7, 6, 2),
        *(layers.ZeroPadding2D(((1, 0), (0, 2))), layers.Conv2D(4, (3, 2), 2, "same", activation="relu")),
        *(layers.BatchNormalization(), layers.SpatialDropout2D(0.1), layers.MaxPooling2D(3, 2, "same")),
        *(layers.AveragePooling2D(2, 1, "same"), layers.Permute((2, 1, 3)), layers.Flatten(), layers.Dense(2)),
    )


def channels_first():
    order = {"data_format": "channels_first"}
    return sequential(
        (2, 5, 6),
        *(layers.Conv2D(4, 2, dilation_rate=2, groups=2, **order), layers.BatchNormalization(axis=1)),
        *(layers.PReLU(shared_axes=[2, 3]), layers.MaxPooling2D(**order), layers.Flatten(**order), layers.Dense(2)),
    )


def sequences():
    return sequential(
        (12,),
        *(layers.Reshape((6, 2)), layers.ZeroPadding1D(1), layers.Conv1D(3, 3, padding="causal", dilation_rate=2)),
        *(layers.ReLU(6.0), layers.Dense(3), layers.MaxPooling1D(), layers.AveragePooling1D(2)),
        *(layers.GlobalMaxPooling1D(keepdims=True), layers.GlobalAveragePooling1D()),
    )


def branches():
    a, b, shared = keras.Input((3,)), keras.Input((2,)), layers.Dense(3, activation="relu")
    first = shared(a)
    last = layers.Dense(3)(layers.Concatenate()([shared(layers.Add()([first, a])), b]))
    gap = layers.Subtract()([layers.Minimum()([last, first]), layers.Average()([last, a])])
    return keras.Model([a, b], [layers.Maximum()([last, first]), gap])


def nested():
    x, y = keras.Input((4,)), keras.Input((4,))
    inner = keras.Model(x, layers.Dense(4, activation="relu")(layers.BatchNormalization()(layers.Dense(5)(x))))
    chain = sequential((4,), layers.Dense(3, activation="relu"), layers.Dropout(0.2), layers.Dense(4))
    return keras.Model(y, layers.Dense(2)(chain(inner(layers.Dropout(0.1)(y)))))


def softmax():
    return sequential((3,), layers.Dense(4, activation="relu"), layers.Dense(3, activation="softmax"))


def main():
    random = np.random.default_rng(0)
    archive = zipfile.ZipFile(Path(__file__).with_name(f"keras{VERSION}.zip"), "w", zipfile.ZIP_DEFLATED)
    with archive, tempfile.TemporaryDirectory() as folder:
        # On a CPU, Keras 2 runs only with channels last.
        for make in (dense, images, sequences, branches, nested, softmax, *[channels_first] * (VERSION > 2)):
            model, path = make(), Path(folder, make.__name__)
            for weight in model.weights:
                values = random.normal(size=weight.shape).astype("f4")
                weight.assign(abs(values) if "variance" in weight.name else values)
            xs = [random.normal(size=(6, *x.shape[1:])).astype("f4") for x in model.inputs]
            ys = model(xs) if len(xs) > 1 else [model(xs[0])]
            x, y = (np.hstack([np.reshape(part, (6, -1)) for part in parts]) for parts in (xs, ys))
            np.savez(path, x=x, y=y)
            model.save(f"{path}.keras")
            model.save(f"{path}.h5")
        for file in sorted(Path(folder).iterdir()):
            archive.write(file, file.name)


if __name__ == "__main__":
    main()

"""Write small models as the installed Keras saves them, with its outputs at some inputs.

Run it with Keras 2.13, 2.15 and 3. Each has an archive of its own.
"""

import tempfile
import zipfile
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

import keras
import numpy as np
from keras import layers

VERSION = "2.13" if version("keras").startswith("2.13.") else version("keras")[0]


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


def normalized():
    return sequential(
        (2, 3),
        *(layers.Rescaling([0.5, -2, 1 / 3], [1, 2, 3]), layers.Normalization(mean=[1, 2, 3], variance=[4, 0.1, 2])),
        *(layers.Normalization(axis=1), layers.Normalization(axis=None, mean=0.5, variance=3.0)),
        *(layers.Normalization(axis=(1, 2)), layers.Normalization(mean=0.5, variance=2.0, invert=True)),
        *(layers.Normalization(axis=None), layers.Rescaling(np.array([0.1, 0.2, 0.3]), 0.5)),
        layers.Dense(6, activation="hard_sigmoid"),
    )


def constant_feature():
    return sequential((2,), layers.Normalization(mean=[1, 2], variance=[0, 1e-15]))


def depthwise():
    return sequential(
        (7, 6, 2),
        layers.DepthwiseConv2D((3, 2), 2, "same", depth_multiplier=2, activation="relu"),
        *(layers.SeparableConv2D(3, 2, depth_multiplier=2, dilation_rate=(2, 1)), layers.Reshape((4, 3))),
        *(layers.DepthwiseConv1D(2, use_bias=False), layers.SeparableConv1D(2, 2, 2, "same", activation="relu")),
    )


def decoder():
    return sequential(
        (2, 2, 2),
        *(layers.Conv2DTranspose(3, (3, 1), 2, "same", activation="relu"), layers.Cropping2D(((1, 0), (0, 1)))),
        *(layers.Conv2DTranspose(2, (3, 1), 2), layers.UpSampling2D((1, 3), interpolation="bilinear")),
        *(layers.AveragePooling2D((3, 7)), layers.UpSampling2D((2, 1)), layers.Reshape((8, 2))),
        *(layers.Cropping1D((3, 2)), layers.UpSampling1D(3), layers.Conv1DTranspose(1, 4, 2, "same")),
        *(layers.Conv1DTranspose(2, 3), layers.Reshape((5, 4, 2))),
        layers.Conv2DTranspose(1, (3, 4), 2, "same", output_padding=(1, 1)),
    )


def arithmetic():
    x = keras.Input((3,))
    first = layers.Dense(3, activation="relu")(x / 255 - 0.1)
    second = layers.Dense(3)(layers.Add()([1 - 2.5 * (x + first), -first * np.array([1, 2, 3], "f4")]))
    return keras.Model(x, layers.Dense(2)(abs(second - x)[:, 1:] + second[:, :1]))


def functions():
    x, matrix = keras.Input((4,)), np.arange(8, dtype="f4").reshape(4, 2)
    if VERSION == "3":
        f = nn = keras.ops
        join, clip, reductions = f.concatenate, f.clip, (f.sum, f.mean, f.max, f.min)
    else:
        f = import_module("tensorflow")
        nn, join, clip = f.nn, f.concat, f.clip_by_value
        reductions = f.reduce_sum, f.reduce_mean, f.reduce_max, f.reduce_min
    y = layers.Dense(4)(x)
    square = f.reshape(f.divide(f.add(nn.relu(y), nn.leaky_relu(x, 0.1)), 3.0), (-1, 2, 2))
    parts = [f.maximum(x, y), f.minimum(y, 0.3), clip(y, -0.5, 0.7), nn.relu6(y), f.matmul(y, matrix)]
    return keras.Model(x, join([*parts, f.expand_dims(y, 1)[:, 0], *(r(square, axis=1) for r in reductions)], axis=1))


def scaled_tanh():
    x = keras.Input((3,))
    return keras.Model(x, layers.Dense(2, activation="tanh")(layers.Dense(4, activation="relu")(x)) * 2)


def main():
    random = np.random.default_rng(0)
    archive = zipfile.ZipFile(Path(__file__).with_name(f"keras{VERSION}.zip"), "w", zipfile.ZIP_DEFLATED)
    with archive, tempfile.TemporaryDirectory() as folder:
        # On a CPU, Keras 2 runs only with channels last.
        makers = [dense, images, sequences, branches, nested, softmax, *[channels_first] * (VERSION == "3")]
        for make in (*makers, normalized, constant_feature, depthwise, decoder, arithmetic, functions, scaled_tanh):
            model, path = make(), Path(folder, make.__name__)
            for weight in model.weights:
                values = random.normal(size=weight.shape).astype("f4")
                if "count" not in weight.name:
                    weight.assign(abs(values) if "variance" in weight.name else values)
            for layer in model.layers:
                if isinstance(layer, layers.Normalization):
                    layer.finalize_state()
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

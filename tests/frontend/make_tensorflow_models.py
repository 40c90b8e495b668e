"""Writes the tests' TensorFlow models into the folder given. A script, so that pytest never loads TensorFlow."""

import sys
from pathlib import Path

import numpy as np
import tensorflow as tf

folder = Path(sys.argv[1])
tf.keras.utils.set_random_seed(0)
layers = tf.keras.layers

image = layers.Input((12, 12, 3), name="image")
x = layers.ReLU()(layers.BatchNormalization()(layers.Conv2D(8, 3, strides=2, padding="same")(image)))
x = layers.MaxPool2D()(x + layers.DepthwiseConv2D(3, padding="same")(x))
x = layers.GlobalAveragePooling2D()(layers.Conv2D(8, 1, activation="relu")(x))
cnn = tf.keras.Model(image, layers.Dense(5, activation="softmax")(x))
cnn.save(folder / "cnn.keras")
cnn.export(folder / "saved")
(folder / "cnn.tflite").write_bytes(tf.lite.TFLiteConverter.from_saved_model(str(folder / "saved")).convert())


def weights(*shape):
    return tf.constant(np.random.standard_normal(shape).astype(np.float32) / 4)


with tf.Graph().as_default() as graph:
    ids, mask, segments = (
        tf.compat.v1.placeholder(tf.int32, (1, 256), name) for name in ("input_ids", "input_mask", "segment_ids")
    )
    x = tf.gather(weights(100, 16), ids) + tf.gather(weights(2, 16), segments) + weights(256, 16)
    q, k, v = (tf.transpose(tf.reshape(x @ weights(16, 16), (1, 256, 2, 8)), (0, 2, 1, 3)) for _ in range(3))
    scores = tf.matmul(q, k, transpose_b=True) + (tf.cast(mask, tf.float32) - 1) * 10_000
    x += tf.reshape(tf.transpose(tf.nn.softmax(scores) @ v, (0, 2, 1, 3)), (1, 256, 16))
    mean, variance = tf.nn.moments(x, [2], keepdims=True)
    hidden = tf.identity(tf.nn.gelu((x - mean) * tf.math.rsqrt(variance + 1e-12) @ weights(16, 16)), "hidden")
    tf.tanh(hidden[:, 0], "pooled")
(folder / "bert.pb").write_bytes(graph.as_graph_def().SerializeToString())

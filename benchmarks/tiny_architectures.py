"""Other architectures for microcontrollers, with random weights."""

import sys

import models

sys.path.append(str(models.ROOT / "tests"))
from quantized import Net  # noqa: E402


def _classes(net, x, count):
    return net.dense(net.pool(x, "AVERAGE", x.shape[1:3], 1), count)


def mobilenet_v2(net):
    """A width of 0.35, on 96 by 96 pixels."""
    x = net.conv(net.input(1, 96, 96, 3), 16, 3, 2, activation="relu6")
    x = net.conv(net.depthwise(x, activation="relu6"), 8, activation=None)
    for channels, count, stride in ((8, 2, 2), (16, 3, 2), (24, 4, 2), (32, 3, 1), (56, 3, 2), (112, 1, 1)):
        for number in range(count):
            y = net.depthwise(
                net.conv(x, 6 * x.shape[3], activation="relu6"), 3, 1 if number else stride, activation="relu6"
            )
            y = net.conv(y, channels, activation=None)
            x = net.add(x, y) if number else y
    return _classes(net, net.conv(x, 1280, activation="relu6"), 10)


def resnet20(net):
    x = net.conv(net.input(1, 32, 32, 3), 16, 3)
    for channels in (16, 16, 16, 32, 32, 32, 64, 64, 64):
        stride = channels // x.shape[3]
        y = net.conv(net.conv(x, channels, 3, stride), channels, 3, activation=None)
        x = net.add(x if stride == 1 else net.conv(x, channels, 1, stride, activation=None), y, "relu")
    return _classes(net, x, 10)


def lenet(net):
    x = net.pool(net.conv(net.input(1, 32, 32, 1), 6, 5, padding="valid"), "MAX", 2, 2)
    x = net.pool(net.conv(x, 16, 5, padding="valid"), "MAX", 2, 2)
    return net.dense(net.dense(net.dense(x, 120, "relu"), 84, "relu"), 10)


def cifar_cnn(net):
    x = net.input(1, 32, 32, 3)
    for channels in (32, 32, 64):
        x = net.pool(net.conv(x, channels, 5), "MAX", 3, 2, "same")
    return net.dense(x, 10)


def wake_word(net):
    x = net.reshape(net.input(1, 1960), 1, 49, 40, 1)
    return net.softmax(net.dense(net.depthwise(x, (10, 8), 2, multiplier=8), 4))


def squeezenet(net):
    x = net.pool(net.conv(net.input(1, 96, 96, 3), 32, 3, 2, "valid"), "MAX", 3, 2)
    for number, channels in enumerate((8, 8, 16, 16, 24, 24)):
        narrow = net.conv(x, channels)
        x = net.concat(net.conv(narrow, 4 * channels), net.conv(narrow, 4 * channels, 3))
        x = net.pool(x, "MAX", 3, 2) if number in (1, 3) else x
    return _classes(net, x, 10)


def squeeze_excite(net):
    x = net.conv(net.input(1, 64, 64, 3), 16, 3, 2)
    for channels, size, stride in ((16, 3, 2), (24, 3, 2), (24, 5, 1), (40, 5, 2)):
        y = net.depthwise(net.conv(x, 4 * x.shape[3]), size, stride)
        weights = net.conv(net.pool(y, "AVERAGE", y.shape[1:3], 1), x.shape[3])
        y = net.mul(y, net.logistic(net.conv(weights, y.shape[3], activation=None)))
        x = net.conv(y, channels, activation=None)
    return _classes(net, x, 10)


def activity_1d(net):
    x = net.input(1, 1, 256, 6)
    for channels, dilation in ((24, 1), (24, 2), (48, 4)):
        x = net.conv(x, channels, (1, 5), dilation=dilation)
    return _classes(net, x, 6)


def large_image(net):
    x = net.conv(net.input(1, 224, 224, 3), 8, 3, 2)
    for channels, stride in ((16, 1), (32, 2), (32, 1), (64, 2), (128, 2), (128, 2)):
        x = net.conv(net.depthwise(x, 3, stride), channels)
    return _classes(net, x, 10)


def resnet20_int16(net):
    net.activations = "int16"
    return resnet20(net)


_BUILDERS = mobilenet_v2, resnet20, lenet, cifar_cnn, wake_word, squeezenet, squeeze_excite, activity_1d
MODELS = {build.__name__: build for build in (*_BUILDERS, large_image, resnet20_int16)}


def file_of(name):
    net = Net()
    return net.file(MODELS[name](net))

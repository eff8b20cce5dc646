"""A quantized `.tflite` file with and without float ends: a `QUANTIZE` first, and a `DEQUANTIZE` last."""

import flatbuffers
from tflite_micro.tensorflow.lite.micro.python import schema_py_generated as schema

_FLOAT = schema.TensorType.FLOAT32


def _read(data):
    model = schema.ModelT.InitFromPackedBuf(data)
    return model, model.subgraphs[0]


def _written(model):
    model.signatureDefs = None  # They name the old ends.
    (builder := flatbuffers.Builder()).Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def removed(data):
    model, graph = _read(data)
    if graph.tensors[graph.inputs[0]].type != _FLOAT:
        return data
    first, *graph.operators, last = graph.operators
    graph.inputs, graph.outputs = first.outputs, last.inputs
    return _written(model)


def _float_twin(graph, index):
    graph.tensors.append(schema.TensorT(shape=graph.tensors[index].shape, type=_FLOAT))
    return len(graph.tensors) - 1


def _operator(model, code, operand, result):
    model.operatorCodes.append(schema.OperatorCodeT(deprecatedBuiltinCode=code, builtinCode=code))
    return schema.OperatorT(opcodeIndex=len(model.operatorCodes) - 1, inputs=[operand], outputs=[result])


def added(data):
    model, graph = _read(data)
    (x,), (y,) = graph.inputs, graph.outputs
    real_x, real_y = _float_twin(graph, x), _float_twin(graph, y)
    graph.operators.insert(0, _operator(model, schema.BuiltinOperator.QUANTIZE, real_x, x))
    graph.operators.append(_operator(model, schema.BuiltinOperator.DEQUANTIZE, y, real_y))
    graph.inputs, graph.outputs = [real_x], [real_y]
    return _written(model)

"""A BERT encoder from its safetensors file, as a graph of ONNX Runtime's fused operators. It needs no torch."""

import functools
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from memory_rag.models import runtime
from memory_rag.models.embedder import Vectors
from memory_rag.models.hub import ModelFiles

WEIGHTS = "model.safetensors"


def read_json(files: ModelFiles, name: str) -> Any:
    return files.load(name, lambda path: json.loads(Path(path).read_bytes()))


def is_bert(config: dict[str, Any]) -> bool:
    """Whether a config.json describes the architecture that `Bert` runs."""
    wanted = {"model_type": "bert", "hidden_act": "gelu", "position_embedding_type": "absolute", "auto_map": None}
    return "model_type" in config and all(config.get(key, value) == value for key, value in wanted.items())


class Bert:
    def __init__(self, files: ModelFiles) -> None:
        self.config, self.tokenizer = read_json(files, "config.json"), runtime.tokenizer_of(files)
        self.weights = files.load(WEIGHTS, _read_weights)
        self._session = functools.cache(self._new_session)

    def encode(
        self, ids: Sequence[list[int]], types: Sequence[list[int]] | None = None, *, mean: bool, bulk: int = 32
    ) -> Vectors:
        """For each text, the `mean` of its tokens' last hidden states, or else that of its first token."""

        def run(session: Any, batch: list[int]) -> Vectors:
            tokens, mask = runtime.padded([ids[at] for at in batch])
            segments = runtime.padded([types[at] for at in batch])[0] if types else np.zeros_like(tokens)
            # The vocabulary's matrix is most of a multilingual model. Looking it up here keeps it out of each session.
            embedded = sum(
                self.weights[f"embeddings.{table}_embeddings.weight"][rows]
                for table, rows in {
                    "word": tokens,
                    "token_type": segments,
                    "position": np.arange(tokens.shape[1]),
                }.items()
            )
            (hidden,) = session.run(None, {"embedded": embedded, "lengths": mask.sum(axis=1, dtype=np.int32)})
            shares = (mask / mask.sum(axis=1, keepdims=True)).astype(np.float32)
            return np.asarray(np.einsum("bt,btd->bd", shares, hidden) if mean else hidden[:, 0])

        return runtime.in_batches(list(map(len, ids)), functools.partial(self._session, os.getpid()), run, bulk)

    def _new_session(self, process: int, threads: int) -> Any:
        model, weights = _graph(self.config, self.weights)
        return runtime.new_session(model, threads, weights)


def _read_weights(path: str) -> dict[str, Vectors]:
    import ml_dtypes  # noqa: F401  (it teaches NumPy bfloat16)
    from safetensors.numpy import load_file

    def usual(name: str) -> str:
        return (
            name.removeprefix("bert.").replace("LayerNorm.gamma", "LayerNorm.weight").replace("Norm.beta", "Norm.bias")
        )

    return {usual(name): value.astype(np.float32, copy=False) for name, value in load_file(path).items()}


def _graph(config: dict[str, Any], stored: dict[str, Vectors]) -> tuple[bytes, dict[str, Vectors]]:
    """The encoder's layers, and the weights that they name."""
    from onnx import TensorProto, helper

    nodes: list[Any] = []
    weights: dict[str, Vectors] = {}
    epsilon = float(config.get("layer_norm_eps", 1e-12))

    def node(operator: str, *inputs: str | Vectors, **attributes: Any) -> str:
        names = [one if isinstance(one, str) else f"weight {len(nodes)} {at}" for at, one in enumerate(inputs)]
        weights.update(
            {
                name: np.ascontiguousarray(one)
                for name, one in zip(names, inputs, strict=True)
                if not isinstance(one, str)
            }
        )
        domain = "" if operator in ("MatMul", "LayerNormalization") else "com.microsoft"
        nodes.append(helper.make_node(operator, names, [f"node {len(nodes)}"], domain=domain, **attributes))
        return f"node {len(nodes) - 1}"

    def norm(name: str) -> tuple[Vectors, Vectors]:
        return stored[f"{name}.LayerNorm.weight"], stored[f"{name}.LayerNorm.bias"]

    def output(name: str, inner: str, residual: str) -> str:
        projected = node("MatMul", inner, stored[f"{name}.dense.weight"].T)
        return node(
            "SkipLayerNormalization", projected, residual, *norm(name), stored[f"{name}.dense.bias"], epsilon=epsilon
        )

    hidden = node("LayerNormalization", "embedded", *norm("embeddings"), epsilon=epsilon)
    for layer in (f"encoder.layer.{number}" for number in range(config["num_hidden_layers"])):
        matrix, bias = (
            np.concatenate([stored[f"{layer}.attention.self.{part}.{kind}"] for part in ("query", "key", "value")])
            for kind in ("weight", "bias")
        )
        attended = node("Attention", hidden, matrix.T, bias, "lengths", num_heads=config["num_attention_heads"])
        hidden = output(f"{layer}.attention.output", attended, hidden)
        wide = node("MatMul", hidden, stored[f"{layer}.intermediate.dense.weight"].T)
        hidden = output(f"{layer}.output", node("BiasGelu", wide, stored[f"{layer}.intermediate.dense.bias"]), hidden)

    shape, value = ["batch", "tokens", config["hidden_size"]], helper.make_tensor_value_info
    inputs = [value("embedded", TensorProto.FLOAT, shape), value("lengths", TensorProto.INT32, ["batch"])]
    declared = [
        TensorProto(name=name, data_type=TensorProto.FLOAT, dims=one.shape, data_location=TensorProto.EXTERNAL)
        for name, one in weights.items()
    ]
    for tensor in declared:
        tensor.external_data.add(
            key="location", value=WEIGHTS
        )  # Required, though the values are handed over in memory.
    graph = helper.make_graph(nodes, "bert", inputs, [value(hidden, TensorProto.FLOAT, shape)], declared)
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString(), weights

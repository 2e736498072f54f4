"""Times llama.cpp on a Llama model of `transformers`. It needs `llama-bench` and `gguf`.

The file has the model's weights but no vocabulary, so only its speed means anything.
"""

import importlib
import importlib.util
import json
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import torch

TYPES = {"f32": "F32", "bf16": "BF16", "f16": "F16", "int8": "Q8_0"}


def is_installed() -> bool:
    return bool(shutil.which("llama-bench") and importlib.util.find_spec("gguf"))


def write_model(model: Any, weights: str, path: Path) -> None:
    gguf, config = importlib.import_module("gguf"), model.config
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, tensor in model.named_parameters():
        kind = gguf.GGMLQuantizationType[TYPES[weights] if tensor.dim() == 2 else "F32"]
        packed = gguf.quantize(tensor.detach().float().numpy(), kind)
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), packed, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def tokens_a_second(model: Any, weights: str, tokens: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.gguf")
        write_model(model, weights, path)
        options = f"-p 0 -n {tokens} -r 3 -t {torch.get_num_threads()} -o json".split()
        done = subprocess.run(
            ["llama-bench", "-m", path, *options], capture_output=True, text=True, check=True
        )
    return float(max(json.loads(done.stdout)[0]["samples_ts"]))

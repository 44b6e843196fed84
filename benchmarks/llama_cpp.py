"""llama.cpp's Vulkan back end as a peer: its server, with a Llama's own weights in float32."""

import functools
import http.client
import importlib.util
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import weakref
from pathlib import Path

import wgtensor as wt

LLAMA_CPP = "llama.cpp"
_HOST = "127.0.0.1"
_START_SECONDS = 300
# No part of the work may be rounded further than wgtensor's, or left to the CPU.
_OPTIONS = "--gpu-layers 999 --fit off --cache-type-k f32 --cache-type-v f32 --flash-attn off"


class UnavailableError(Exception):
    """Says what is missing."""


def _program():
    if found := shutil.which("llama-server"):
        return found
    if sys.platform != "linux":
        raise UnavailableError("llama-server is not on PATH")
    from scripts import apt, drivers

    prefix = drivers.drivers_folder() / "llama.cpp"
    if not (prefix / "bin/llama-server").exists():
        try:
            drivers.conda_create(prefix, "llama.cpp")
        except apt.InstallError as problem:
            raise UnavailableError(str(problem)) from problem
    return str(prefix / "bin/llama-server")


@functools.cache
def command():
    """The command line and the environment that run it on wgtensor's adapter."""
    adapter, environment = wt.adapter_info(), dict(os.environ)
    if adapter.backend != "Vulkan":
        raise UnavailableError(f"wgtensor runs on {adapter.backend}, not on Vulkan")
    if not importlib.util.find_spec("gguf"):
        raise UnavailableError("the package gguf is not installed")
    if adapter.kind == "software":  # It takes such a device only when asked to.
        environment.setdefault("GGML_VK_VISIBLE_DEVICES", "0")
    program = _program()
    listed = subprocess.run([program, "--list-devices"], env=environment, capture_output=True)
    found = re.search(rf"(Vulkan\d+): {re.escape(adapter.name)}", listed.stdout.decode())
    if found is None:
        raise UnavailableError(f"it lists no Vulkan device named {adapter.name}")
    return [program, "--device", found[1], *_OPTIONS.split()], environment


class Server:
    """It ends, and its files go, with this object."""

    def __init__(self, model, tokenizer, context):
        folder = Path(tempfile.mkdtemp())
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        _write_gguf(folder / "model.gguf", model, tokenizer)
        with socket.create_server((_HOST, 0)) as probe:
            self._port = probe.getsockname()[1]
        arguments, environment = command()
        own = f"--ctx-size {context} --parallel 1 --no-warmup --host {_HOST} --port {self._port}"
        with (folder / "log").open("w") as log:
            process = subprocess.Popen(
                [*arguments, *own.split(), "--model", folder / "model.gguf"],
                env=environment,
                stdout=log,
                stderr=log,
            )
        weakref.finalize(self, lambda: (process.kill(), process.wait()))
        deadline = time.monotonic() + _START_SECONDS
        while not self._is_ready():
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"llama-server did not start:\n{(folder / 'log').read_text()}")
            time.sleep(0.2)

    def _request(self, method, path, body=None):
        connection = http.client.HTTPConnection(_HOST, self._port)
        try:
            connection.request(method, path, body and json.dumps(body))
            return json.load(connection.getresponse())
        finally:
            connection.close()

    def _is_ready(self):
        try:
            return self._request("GET", "/health").get("status") == "ok"
        except ConnectionError:
            return False

    def generate(self, prompt, count):
        """The greedy tokens, and the seconds that they took.

        After the first call it has all but the prompt's last token in its cache.
        """
        options = {"n_predict": count, "temperature": 0, "return_tokens": True, "ignore_eos": True}
        reply = self._request("POST", "/completion", {"prompt": prompt, **options})
        timings = reply["timings"]
        return reply["tokens"], (timings["prompt_ms"] + timings["predicted_ms"]) / 1e3


def _write_gguf(path, model, tokenizer):
    import gguf

    config, writer = model.config, gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    pieces = json.loads(tokenizer.backend_tokenizer.to_str())["model"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokenizer.convert_ids_to_tokens(range(config.vocab_size)))
    writer.add_token_merges([" ".join(pair) for pair in pieces["merges"]])
    writer.add_eos_token_id(tokenizer.eos_token_id)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, parameter in model.named_parameters():
        weight = parameter.detach()
        if "q_proj" in name or "k_proj" in name:
            # It rotates neighbouring columns of a head, where transformers pairs the two halves.
            halves = weight.unflatten(0, (-1, 2, config.head_dim // 2))
            weight = halves.transpose(1, 2).flatten(0, 2)
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), weight.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()

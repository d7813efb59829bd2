"""Chat servers on loopback: a mock with faults to order, and llama.cpp with a tiny random model."""

import contextlib
import json
import socket
import subprocess
import threading
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np

TRIAL = "Hello."
HANG_UP = object()


def refusal(status, message="no", *, headers=(), **more):
    return status, {"error": {"message": message, **more}}, {"retry-after-ms": "1", **dict(headers)}


class Mock(ThreadingHTTPServer):
    """`reply` maps a user's message to the model's words, to a `refusal` or to `HANG_UP`."""

    def __init__(self, reply):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.reply, self.name, self.requests, self.headers = reply, "big", [], []
        self.released = threading.Event()  # A reply that is never to come waits for it.

    @property
    def texts(self):
        """The users' texts that have come, each as often as it has."""
        return [text for r in self.requests if TRIAL not in (text := r["messages"][-1]["content"])]

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.released.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.headers.append(self.headers)
        found = self.path == "/v1/models"
        self._send(*(200, {"data": [{"id": self.server.name}]}, {}) if found else refusal(404))

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.headers.append(self.headers)
        self.server.requests.append(request)
        found = self.path == "/v1/chat/completions"
        reply = self.server.reply(request["messages"][-1]["content"]) if found else refusal(404)
        if isinstance(reply, str | None):
            choices = [{"message": {"role": "assistant", "content": reply}}]
            reply = 200, {"model": self.server.name, "choices": choices}, {}
        if reply is not HANG_UP:
            self._send(*reply)

    def _send(self, status, body, headers):
        with contextlib.suppress(ConnectionError):
            self.send_response(status)
            for name, value in {"content-type": "application/json", **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

    def log_message(self, *_):
        pass


def write_tiny_gguf(file):
    """A Llama of one layer with random weights, whose tokens are the bytes."""
    import gguf

    tokens, width = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))], 32
    writer = gguf.GGUFWriter(file, "llama")
    writer.add_tokenizer_model("llama")
    writer.add_add_space_prefix(False)
    writer.add_token_list(tokens)
    writer.add_token_scores([0.0] * len(tokens))
    kinds = gguf.TokenType
    writer.add_token_types([kinds.UNKNOWN, kinds.CONTROL, kinds.CONTROL, *[kinds.BYTE] * 256])
    writer.add_context_length(2048)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(width)
    writer.add_block_count(1)
    writer.add_head_count(1)
    writer.add_layer_norm_rms_eps(1e-5)
    shapes = {"token_embd": (len(tokens), width), "output": (len(tokens), width)}
    shapes |= dict.fromkeys(["output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"], (width,))
    for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
        shapes[f"blk.0.{name}"] = (width, width)
    generator = np.random.default_rng(0)
    for name, shape in shapes.items():
        writer.add_tensor(f"{name}.weight", generator.standard_normal(shape, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@contextlib.contextmanager
def llama_server(folder, *arguments):
    """Its address, once it has loaded the model."""
    write_tiny_gguf(model := folder / "tiny.gguf")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = ["llama-server", "--model", model, "--host", "127.0.0.1", "--port", str(port)]
    command += ["--offline", "--threads", "1", "--parallel", "1", "--chat-template", "chatml"]
    direct, log = urllib.request.build_opener(urllib.request.ProxyHandler({})), folder / "log"
    with (
        log.open("w") as out,
        subprocess.Popen([*command, *arguments], stdout=out, stderr=out) as process,
    ):
        try:
            for _ in range(1200):
                assert process.poll() is None, log.read_text()
                with contextlib.suppress(OSError), direct.open(f"http://127.0.0.1:{port}/health"):
                    break
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()

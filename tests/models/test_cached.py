"""What is asked of a hub on loopback, by what the cache holds already."""

import hashlib
import http.server
import json
import shutil
import threading
from pathlib import Path

import huggingface_hub
import pytest
from huggingface_hub import constants

from promptjax import PromptClassifier, PromptjaxError
from promptjax.errors import UnreachableError
from promptjax.models.checkpoint import open_checkpoint
from promptjax.models.language_model import LanguageModel
from tests import tiny
from tests.models import layouts

NAME, COMMIT, NEWER = "some/model", "a" * 40, "b" * 40
CACHED = Path("cache/models--some--model")
SNAPSHOT = CACHED / "snapshots" / COMMIT


class Mirror(http.server.BaseHTTPRequestHandler):
    """Serves the folder `served`, and refuses any other file without the hub's error code."""

    def do_HEAD(self):
        revision, _, name = self.path.partition("/resolve/")[2].partition("/")
        file, server = Path("served", name), self.server
        server.asked.append(name)
        if server.silent:
            self.rfile.read()  # Until the client gives up.
            return
        self.body = file.read_bytes() if file.is_file() else b""
        self.send_response(200 if self.body else server.refusal)
        self.send_header("Content-Length", str(len(self.body)))
        if self.body:
            self.send_header("X-Repo-Commit", server.main if revision == "main" else revision)
            self.send_header("ETag", hashlib.sha256(self.body).hexdigest())
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.body)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(monkeypatch):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server:
        server.asked, server.silent, server.refusal, server.main = [], False, 404, COMMIT
        endpoint = f"http://127.0.0.1:{server.server_port}"
        settings = {
            "ENDPOINT": endpoint,
            "HUGGINGFACE_CO_URL_TEMPLATE": endpoint + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(Path("cache").resolve()),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
        }
        for name, value in settings.items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setenv("no_proxy", "*")
        huggingface_hub.close_session()
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
        huggingface_hub.close_session()


def publish(model):
    return shutil.copytree(tiny.MODELS / model, Path("served"))


def fill_cache(*, without=(), ref="main"):
    """As another program leaves it: with no record of the files that the model lacks."""
    shutil.copytree("served", SNAPSHOT)
    for name in without:
        (SNAPSHOT / name).unlink()
    (CACHED / "refs").mkdir()
    (CACHED / "refs" / ref).write_text(COMMIT)


def read(name=NAME, **options):
    """All that any method takes from a model's files."""
    model = LanguageModel(name, **options)
    modules = model.sentence_modules.fingerprint() if "sentence" in model.heads else None
    tokens = model.tokenizer.piece("Good film")
    return model.heads, modules, tokens, model.tokenizer.longest, set(model.checkpoint.tensors())


def embedder():
    """With settings in every optional file, each of which changes what is `read`."""
    folder = publish("mpnet")
    settings = {
        "tokenizer_config.json": {"model_max_length": 77},
        "sentence_bert_config.json": {"max_seq_length": 33},
        "config_sentence_transformers.json": {"prompts": {"query": "it is "}},
    }
    for name, content in settings.items():
        (folder / name).write_text(json.dumps(content))
    return folder


@pytest.mark.parametrize("model", ["gpt2", "roberta", "bert", "deberta", "mpnet", "mistral"])
def test_a_cached_model_asks_nothing(hub, model):
    expected = read(publish(model))
    fill_cache()
    assert (read(), hub.asked) == (expected, [])


@pytest.mark.parametrize("revision", [COMMIT, "v1"])
def test_a_cached_revision_asks_nothing(hub, revision):
    expected = read(publish("roberta"))
    fill_cache(ref="v1")
    assert (read(revision=revision), hub.asked) == (expected, [])


def test_a_saved_classifier_asks_nothing(hub):
    publish("roberta")
    fill_cache()
    classifier = PromptClassifier(["bad", "good"], model=NAME).fit(tiny.texts(4))
    classifier.save("saved")
    shutil.rmtree(CACHED / "refs")
    assert PromptClassifier.load("saved").predict(["fun"]) == classifier.predict(["fun"])
    assert hub.asked == []


def test_cached_weights_in_the_older_format_serve(hub):
    folder = publish("bert")
    shutil.copy(tiny.MODELS / "pickles/zip.bin", folder / "pytorch_model.bin")
    fill_cache(without=["model.safetensors"])
    expected = open_checkpoint(SNAPSHOT).tensors().keys()
    assert (open_checkpoint(NAME).tensors().keys(), hub.asked) == (expected, [])


@pytest.mark.parametrize("refusal", [403, 404])
def test_what_a_mirror_refused_is_not_asked_for_again(hub, refusal):
    hub.refusal, folder = refusal, embedder()
    (folder / "config_sentence_transformers.json").unlink()
    assert read() == read(folder)
    hub.asked.clear()
    assert (read(), hub.asked) == (read(folder), [])


@pytest.mark.parametrize(
    "missing",
    [
        ["model.safetensors"],
        ["vocab.txt", "tokenizer_config.json"],
        ["model.safetensors", "tokenizer_config.json"],
        ["modules.json", "1_Pooling/config.json", "sentence_bert_config.json"],
        ["1_Pooling/config.json"],
        ["sentence_bert_config.json"],
        ["config_sentence_transformers.json"],
    ],
    ids=" ".join,
)
def test_half_an_embedder_is_completed_once(hub, missing):
    expected = read(embedder())
    fill_cache(without=missing)
    assert read() == expected
    hub.asked.clear()
    assert (read(), hub.asked) == (expected, [])


@pytest.mark.parametrize(
    ("model", "missing"),
    [
        ("gpt2", "merges.txt"),
        ("mistral", "model-00002-of-00003.safetensors"),
        ("deberta", "tokenizer_config.json"),
    ],
)
def test_half_a_model_is_completed(hub, model, missing):
    expected = read(publish(model))
    fill_cache(without=[missing])
    assert (read(), (SNAPSHOT / missing).is_file()) == (expected, True)


@pytest.mark.parametrize(
    ("record", "content"),
    [
        (f".no_exist/{COMMIT}/tokenizer.json", ""),
        (f"trees/{COMMIT}.json", json.dumps({"files": {"tokenizer_config.json": {}}})),
    ],
)
def test_the_clients_own_records_show_that_settings_are_missing(hub, record, content):
    expected = read(embedder())
    fill_cache(without=["tokenizer_config.json"])
    (CACHED / record).parent.mkdir(parents=True)
    (CACHED / record).write_text(content)
    assert read() == expected


def test_a_head_that_is_asked_for_is_fetched(hub):
    tiny.chat_model(Path("served"))
    fill_cache(without=["chat_template.jinja"])
    own, hubs = (
        PromptClassifier(["bad", "good"], method="chat", model=name).fit().raw_scores(["fun"])
        for name in ("served", NAME)
    )
    assert own.tolist() == hubs.tolist()


def test_where_generation_stops_is_asked_once_and_only_in_doubt(hub):
    folder = tiny.chat_model(Path("served"))
    fill_cache(without=["generation_config.json"])
    config = (folder / "config.json").read_text()
    ends = json.loads((folder / "generation_config.json").read_text())
    layouts.update(SNAPSHOT / "config.json", **ends)
    assert ("chat" in read()[0], hub.asked) == (True, [])
    (SNAPSHOT / "config.json").write_text(config)
    assert "chat" in read()[0]
    hub.asked.clear()
    assert ("chat" in read()[0], hub.asked) == (True, [])


def test_a_model_with_only_tokenizer_model_is_fetched_once(hub):
    expected = read(layouts.sentencepiece_decoder(Path("served"), "llama's tokenizer.model"))
    assert read() == expected
    hub.asked.clear()
    assert (read(), hub.asked) == (expected, [])


def test_a_silent_hub_is_asked_once_and_the_doubt_is_told(hub, caplog, monkeypatch):
    monkeypatch.setattr("promptjax.models.hub._PATIENCE", 0.2)
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 10**6)
    expected, missing = read(embedder()), ["sentence_bert_config.json"]
    fill_cache(without=[*missing, "config_sentence_transformers.json"])
    hub.silent = True
    read()
    assert (len(hub.asked), missing[0] in caplog.text) == (1, True)
    hub.silent = False
    assert read() == expected


def test_a_server_that_refuses_everything_does_not_settle_what_a_model_lacks(hub):
    hub.refusal, expected = 403, read(embedder())
    fill_cache(without=["model.safetensors", "tokenizer_config.json"])
    Path("served").rename("blocked")
    with pytest.raises(PromptjaxError):
        read()
    Path("blocked").rename("served")
    assert read() == expected


def test_offline_a_missing_pooling_is_an_error(hub, monkeypatch):
    embedder()
    fill_cache(without=["modules.json"])
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(UnreachableError, match="offline"):
        read()


def test_a_newer_revision_is_used_once_its_config_is_fetched(hub):
    expected = read(publish("roberta"))
    fill_cache()
    hub.main = NEWER
    assert open_checkpoint(NAME).revision == COMMIT
    huggingface_hub.hf_hub_download(NAME, "config.json")  # What `hf download` does.
    assert (open_checkpoint(NAME).revision, read()) == (NEWER, expected)

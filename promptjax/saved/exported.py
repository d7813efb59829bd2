"""A folder of `export` as a classifier. It is a model, and its `config.json` says the rest."""

from typing import Any

import msgspec

from promptjax.io import paths
from promptjax.io.paths import AnyPath
from promptjax.tuning.settings import STUDENT, UNTUNED

# The entry of config.json for what transformers has no word for. It holds parts of a manifest.
OWN = "promptjax"
_KEPT = ("version", "templates", "labels", "values", "matrix", "history")
_VERSION = 3
_OPTIONS = dict(method="auto", reduction="mean", end_token=True, special_tokens=True, dtype="auto")


def entry(manifest: dict[str, Any]) -> dict[str, Any]:
    """What an export keeps of a manifest. It may be published, so nothing tells of any text."""
    own = {name: manifest[name] for name in _KEPT}
    source = {name: value for name, value in manifest["sources"][0].items() if name != "model"}
    options = {name: value for name, value in manifest["options"].items() if name != "threshold"}
    return {OWN: own | {"source": source, "options": options}}


def manifest(folder: AnyPath) -> dict[str, Any] | None:
    """As `classifier.json` would be, or None if the folder is no export.

    It has no fingerprint, since its weights are its own. Older exports lack the entry `OWN`.
    """
    config = _settings(folder, "config.json")
    own, architectures = config.get(OWN, {}), str(config.get("architectures"))
    if not (own or ("ForSequenceClassification" in architectures and "id2label" in config)):
        return None
    numbered = sorted(config.get("id2label", {}).items(), key=lambda each: int(each[0]))
    otherwise = config.get("otherwise", [])
    names = [name for _, name in numbered] + otherwise
    multi_label = config.get("problem_type") == "multi_label_classification"
    labels = own.get("labels", {name: [name] for name in names})
    longest = _settings(folder, "tokenizer_config.json").get("model_max_length", 2**30)
    options = dict.fromkeys(["demos", "select", "calibration"]) | _OPTIONS
    options |= {
        "seed": 0,
        "max_length": longest - 2 if longest < 2**20 else None,  # Beside its start and its end.
        "other": next(iter(otherwise), ""),
        "multi_label": multi_label,
        "threshold": config.get("thresholds") or None,
    }
    model = {"name": str(paths.resolve(folder)), "revision": None, "fingerprint": ""}
    tuning: dict[str, Any] = {
        "mode": STUDENT,
        "tokens": [],
        "multi_label": multi_label,
        "cutting": "plain",
    }
    if "ForSequenceClassification" not in architectures:
        tuning = {"mode": UNTUNED, "tokens": []}
    source = {"templates": ["{text} {label}"], "labels": labels, "one_mask": False}
    return {
        "version": own.get("version", _VERSION),
        "templates": own.get("templates", []),
        "labels": labels,
        "sources": [source | own.get("source", {}) | {"model": model}],
        "options": options | own.get("options", {}),
        "tuning": tuning,
        "decision": "rule",
        "demonstrations": [],
        "template": None,
        "notes": ["An export does not know its training texts, so keep those out of any figure."],
        **{name: own[name] for name in ("values", "matrix", "history") if name in own},
    }


def _settings(folder: AnyPath, name: str) -> dict[str, Any]:
    return msgspec.json.decode(paths.read(paths.child(folder, name)) or b"{}", type=dict)

"""The tiny random checkpoints of `fixtures/models`, and seeded texts for them."""

import csv
import functools
import json
import random
import shutil
from pathlib import Path

from promptjax.models.language_model import LanguageModel

MODELS = Path(__file__).parent / "fixtures" / "models"
FORMATS = MODELS.parent / "formats"
CONTEXT = 160
T5 = "../t5_flan"
MASKED = ("bert", "roberta", "xlm_roberta")
SOURCES = {"embedding": "mpnet", "chat": T5, "cloze": "roberta", "nli": "deberta"}
CHAT_TEMPLATE = (
    "{% for m in messages %}<|turn|>{{ m.role[0] }}\n{{ m.content }}<|end|>{{ '\n' }}{% endfor %}"
    "{% if add_generation_prompt %}<|turn|>a{{ '\n' }}{% endif %}"
)

_WORDS = "it was is the a one good bad great very film about okay dull fun plot , !".split()


@functools.cache
def model(name, **options):
    return LanguageModel(MODELS / name, **options)


def chat_model(folder, template=CHAT_TEMPLATE):
    """GPT-2 with a chat template. Its control tokens take the ids of bytes that no text has."""
    shutil.copytree(MODELS / "gpt2", folder)
    vocabulary = json.loads((folder / "vocab.json").read_text(encoding="utf-8"))
    added = {}
    for byte, name in enumerate(["<|turn|>", "<|end|>", "<think>"], 1):
        vocabulary[name] = vocabulary.pop(chr(256 + byte))
        added[vocabulary[name]] = {"content": name, "special": name != "<think>"}
    (folder / "vocab.json").write_text(json.dumps(vocabulary))
    (folder / "tokenizer_config.json").write_text(json.dumps({"added_tokens_decoder": added}))
    (folder / "chat_template.jinja").write_text(template)
    ends = [vocabulary["<|endoftext|>"], vocabulary["<|end|>"]]
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": ends}))
    return folder


def texts(count, *, seed=0, longest=12):
    generator = random.Random(seed)
    return [
        " ".join(generator.choices(_WORDS, k=generator.randint(1, longest))) for _ in range(count)
    ]


def write_csv(path, **columns):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])
    return path

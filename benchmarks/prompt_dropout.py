"""What dropout does to a tuned channel prompt, in promptjax and in a plain PyTorch loop.

    PROMPTJAX_SHARED=DATA python benchmarks/prompt_dropout.py [--seed=13] [--run=dropout]

A prompt is tuned on 16 of SST-2's training sentences, and judged on others of them. The PyTorch
runs need torch. They share nothing between texts, so each text has its own dropout on the prompt.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from absl import app, flags
from jaxtyping import Float
from printing import header, show
from shared_data import read
from sklearn.metrics import roc_auc_score

from promptjax import PromptClassifier
from promptjax.prompts.task import Example

RUNS = ["untuned", "plain", "dropout", "pytorch-plain", "pytorch-dropout"]
WORDS = ["terrible", "great"]
SHOTS, PROMPT_LENGTH, RATE = 16, 20, 0.01
# PyTorch reads this many texts of like length at a time, which saves it most of the padding.
PART = 4

_RUNS = flags.DEFINE_multi_enum("run", RUNS, RUNS, "Which to make; `plain` is without dropout.")
_MODEL = flags.DEFINE_string("model", "openai-community/gpt2", "Any size of GPT-2.")
_SEED = flags.DEFINE_integer("seed", 13, "Draws the texts, the first prompt and the dropout.")
_STEPS = flags.DEFINE_integer("steps", 100, "Of each run.", lower_bound=1)
_JUDGED = flags.DEFINE_integer("judged", 200, "How many other sentences.", lower_bound=2)


def with_promptjax(
    train: Sequence[Example], texts: Sequence[str], *, run: str
) -> Float[np.ndarray, "text class"]:
    """The mean log-probability of each text's tokens after each class's statement."""
    classifier = PromptClassifier(
        labels=WORDS,
        templates="{text} It was {label} .",
        method="channel",
        model=_MODEL.value,
        seed=_SEED.value,
        progress=False,
    )
    if run == "untuned":
        classifier.fit(texts)
    else:
        classifier.tune(
            [each.text for each in train],
            [WORDS[each.label] for each in train],
            mode="prompt",
            steps=_STEPS.value,
            learning_rate=RATE,
            dropout=run == "dropout",
        )
    return classifier.raw_scores(texts)[0][:, np.searchsorted(classifier.classes_, WORDS)]


def with_pytorch(
    train: Sequence[Example], texts: Sequence[str], *, run: str
) -> Float[np.ndarray, "text class"]:
    """The same scores, from Min et al.'s recipe on the transformers model."""
    import torch
    import transformers
    from torch.nn.utils.rnn import pad_sequence

    torch.manual_seed(_SEED.value)
    tokenizer = transformers.AutoTokenizer.from_pretrained(_MODEL.value)
    model = transformers.GPT2LMHeadModel.from_pretrained(_MODEL.value, dtype=torch.float32)
    words = model.requires_grad_(False).get_input_embeddings()
    # These are the rows that promptjax starts from, so that without dropout the two must agree.
    sources = np.random.default_rng(_SEED.value).integers(0, 5000, PROMPT_LENGTH)
    prompt = torch.nn.Parameter(words.weight[sources].clone())

    def scores(examples: Sequence[Example]) -> Any:
        statements = [tokenizer.encode(f"It was {WORDS[label]} .") for _, label in examples]
        answers = [[*tokenizer.encode(f" {text}"), tokenizer.eos_token_id] for text, _ in examples]
        inputs = [
            torch.cat([prompt, words(torch.tensor(statement + answer[:-1]))])
            for statement, answer in zip(statements, answers, strict=True)
        ]
        # Padding is on the right, where a causal model's tokens cannot see it.
        states = model.transformer(inputs_embeds=pad_sequence(inputs, batch_first=True))[0]
        read = [
            row[len(given) - len(answer) : len(given)]
            for row, given, answer in zip(states, inputs, answers, strict=True)
        ]
        targets = torch.cat(list(map(torch.tensor, answers)))
        losses = torch.nn.functional.cross_entropy(
            model.lm_head(torch.cat(read)), targets, reduction="none"
        )
        return -torch.stack([each.mean() for each in losses.split(list(map(len, answers)))])

    optimiser = torch.optim.AdamW([prompt], lr=RATE, weight_decay=0.0)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda n: 1 - n / (4 * _STEPS.value))
    by_length = sorted(train, key=lambda each: len(each.text))
    model.train(run == "pytorch-dropout")
    for _ in range(_STEPS.value):
        optimiser.zero_grad()
        for start in range(0, SHOTS, PART):
            (-scores(by_length[start : start + PART]).sum() / SHOTS).backward()
        torch.nn.utils.clip_grad_norm_([prompt], 1.0)
        optimiser.step()
        schedule.step()
    model.eval()
    with torch.no_grad():
        return np.stack([scores([Example(text, 0), Example(text, 1)]).numpy() for text in texts])


def main(_: Sequence[str]) -> None:
    sentences = read("en/sst2/train_sentences.csv")
    order = np.random.RandomState(_SEED.value).permutation(len(sentences))
    drawn = [sentences[row] for row in order[: SHOTS + _JUDGED.value]]
    texts, labels = [each.text for each in drawn], np.array([each.label for each in drawn])
    columns = ["log-likelihood of the 16 texts", "of the others", "accuracy", "area under the ROC"]
    header("prompt on GPT-2", *columns)
    for run in _RUNS.value:
        tuned_scores = with_pytorch if run.startswith("pytorch") else with_promptjax
        scores = tuned_scores(drawn[:SHOTS], texts, run=run)
        true = scores[np.arange(len(drawn)), labels]
        lead, truth = (scores[:, 1] - scores[:, 0])[SHOTS:], labels[SHOTS:]
        likelihoods = (f"{each.mean():.2f}" for each in np.split(true, [SHOTS]))
        show(run, *likelihoods, np.mean((lead > 0) == truth), f"{roc_auc_score(truth, lead):.2f}")


if __name__ == "__main__":
    app.run(main)

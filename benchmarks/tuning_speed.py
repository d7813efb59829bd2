"""Times `promptjax tune` beside a plain PyTorch loop, which uses PEFT for prompt tuning.

    PROMPTJAX_SHARED=DATA python benchmarks/tuning_speed.py [--cases=head,prompt] [--steps=100]

Needs torch and peft. Each side runs in a new process, in float32, on the same texts with the same
settings. The clock runs from loaded weights to the end of the last step, so it counts tokenising,
tracing and compiling; no compilation cache is used. Every step is really taken.
"""

import multiprocessing
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

from absl import app, flags
from printing import header, show
from shared_data import read

from promptjax.prompts.task import Example


class Case(NamedTuple):
    mode: str
    method: str
    rate: float


CASES = {
    "head": Case("head", "direct", 1e-3),
    "transform": Case("transform", "direct", 1e-3),
    "prompt": Case("prompt", "channel", 1e-2),
    "prompt_direct": Case("prompt", "direct", 1e-2),
    "full": Case("full", "direct", 1e-5),
    "full_masked": Case("full", "cloze", 1e-4),
    "conventional": Case("conventional", "cloze", 1e-4),
}
ENGLISH = {"templates": "{text} It was {label} .", "labels": ["terrible", "great"]}
CHINESE = {"templates": "{label}满意。{text}", "labels": ["不", "很"]}

_CASES = flags.DEFINE_list("cases", list(CASES), "Which to run.")
_STEPS = flags.DEFINE_integer("steps", 100, "Of each run.", lower_bound=1)
_CAUSAL = flags.DEFINE_string("causal", "openai-community/gpt2", "Tuned on 16 SST-2 texts.")
_MASKED = flags.DEFINE_string("masked", "google-bert/bert-base-chinese", "On 32 Waimai texts.")


class Job(NamedTuple):
    case: Case
    model: str
    rows: list[Example]
    steps: int


class Timing(NamedTuple):
    first_step: float
    seconds: float
    first_loss: float
    last_loss: float


def timed(step: Callable[[int], float], steps: int, *, start: float) -> Timing:
    losses = [step(0)]
    first = time.perf_counter() - start
    losses += map(step, range(1, steps))
    return Timing(first, time.perf_counter() - start, losses[0], losses[-1])


def with_promptjax(job: Job) -> Timing:
    import jax

    from promptjax.models.language_model import LanguageModel
    from promptjax.pipeline.options import Options
    from promptjax.tuning.settings import WHOLE_MODEL_MODES, Settings
    from promptjax.tuning.tuner import Tuner

    jax.config.update("jax_enable_compilation_cache", False)
    case, model = job.case, LanguageModel(job.model)
    jax.block_until_ready(model.runner().model)

    start = time.perf_counter()
    options = Options(**(CHINESE if case.method == "cloze" else ENGLISH), method=case.method)
    settings = Settings(mode=case.mode, steps=job.steps, dropout=case.mode in WHOLE_MODEL_MODES)
    trainer = Tuner(options, settings, job.rows, model=model).trainer()
    state = trainer.start()

    def step(number: int) -> float:
        nonlocal state
        state, loss = trainer.step(state, rate=case.rate, step=number)
        return loss

    return timed(step, job.steps, start=start)


def with_pytorch(job: Job) -> Timing:
    import peft
    import torch
    import transformers
    from torch.nn.utils.rnn import pad_sequence

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.manual_seed(0)
    case, masked = job.case, job.case.method == "cloze"
    architecture = transformers.AutoModelForMaskedLM if masked else transformers.GPT2LMHeadModel
    if case.mode == "conventional":
        architecture = transformers.AutoModelForSequenceClassification
    model = architecture.from_pretrained(job.model, dtype=torch.float32)
    model.config.use_cache = False
    tokenizer = transformers.AutoTokenizer.from_pretrained(job.model)

    start = time.perf_counter()
    examples = [tokenise(tokenizer, case, *row) for row in job.rows]
    whole = case.mode in ("full", "conventional")
    model.requires_grad_(whole).train(whole)  # On both sides, a frozen body has no dropout.
    if case.mode == "prompt":
        config = peft.PromptTuningConfig(
            task_type="CAUSAL_LM", num_virtual_tokens=20, prompt_tuning_init="SAMPLE_VOCAB"
        )
        model = peft.get_peft_model(model, config).eval()
    elif case.mode == "transform":
        matrix = torch.nn.Linear(model.config.n_embd, model.config.n_embd, bias=False)
        torch.nn.init.eye_(matrix.weight)
        model.lm_head = torch.nn.Sequential(matrix, model.lm_head)
    elif case.mode == "head":
        known = sorted({token for _, targets in examples for token in targets if token >= 0})
        head = torch.nn.Linear(model.config.n_embd, len(known), bias=False)
        head.weight.data = model.lm_head.weight[known].clone()
        model.lm_head = head
        examples = [(ids, [known.index(t) if t >= 0 else t for t in ts]) for ids, ts in examples]
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimiser = torch.optim.AdamW(weights, lr=case.rate, weight_decay=0.01 if masked else 0.0)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda number: 1 if masked else 1 - number / (4 * job.steps)
    )
    loader = torch.utils.data.DataLoader(
        examples, batch_size=2 if masked else 32, shuffle=True, collate_fn=list
    )
    batches = (batch for _ in range(job.steps) for batch in loader)

    def step(_: int) -> float:
        # Padded only to the batch's own longest sequence.
        ids, targets = (
            pad_sequence(list(map(torch.tensor, column)), batch_first=True, padding_value=-1)
            for column in zip(*next(batches), strict=True)
        )
        logits = model(input_ids=ids.clamp(min=0), attention_mask=(ids >= 0).long()).logits
        logits = logits[:, None] if case.mode == "conventional" else logits[:, -ids.shape[1] :]
        scored = targets >= 0
        losses = torch.nn.functional.cross_entropy(
            logits[scored], targets[scored], reduction="none"
        )
        loss = losses @ (scored / scored.sum(1, keepdim=True))[scored] / len(ids)
        optimiser.zero_grad()
        loss.backward()
        if not masked:
            torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimiser.step()
        schedule.step()
        return loss.item()

    return timed(step, job.steps, start=start)


def tokenise(tokenizer: Any, case: Case, text: str, label: int) -> tuple[list[int], list[int]]:
    """A sequence, and what each position should predict, or -1."""

    def encode(piece: str) -> list[int]:
        return tokenizer.encode(piece, add_special_tokens=False)

    if case.mode == "conventional":
        return tokenizer.encode(text), [label]
    if case.method == "cloze":
        ids = tokenizer.encode(CHINESE["templates"].format(label=tokenizer.mask_token, text=text))
        [word] = encode(CHINESE["labels"][label])
        return ids, [word if token == tokenizer.mask_token_id else -1 for token in ids]
    word = ENGLISH["labels"][label]
    if case.method == "channel":
        context, answer = encode(f"It was {word} ."), encode(f" {text}")
    else:
        context, answer = encode(text) + encode(" It was"), encode(f" {word} .")
    context = [tokenizer.bos_token_id] * (case.mode != "prompt") + context
    return context + answer, [-1] * (len(context) - 1) + answer + [tokenizer.eos_token_id]


def main(_: Sequence[str]) -> None:
    if unknown := set(_CASES.value) - set(CASES):
        raise SystemExit(f"There is no case {unknown.pop()!r}; there are {', '.join(CASES)}.")
    header("case", "PyTorch, s", "promptjax, s", "of which the first step", "ratio", "losses")
    for name in _CASES.value:
        case, model, file = CASES[name], _CAUSAL.value, "en/sst2/kshot/16-13.csv"
        if case.method == "cloze":
            model, file = _MASKED.value, "zh/waimai/train_0.csv"
        job, timings = Job(case, model, read(file), _STEPS.value), []
        for measure in (with_pytorch, with_promptjax):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                timings.append(process.submit(measure, job).result())
        theirs, ours = timings
        figures = [theirs.seconds, ours.seconds, ours.first_step, theirs.seconds / ours.seconds]
        losses = "; ".join(f"{each.first_loss:.4f} to {each.last_loss:.4f}" for each in timings)
        show(name, *(f"{each:.1f}" for each in figures), losses)


if __name__ == "__main__":
    app.run(main)

"""A checkpoint with its tokenizer, and its weights once a method first needs them."""

from collections.abc import Sequence
from pathlib import Path

from promptjax.errors import PromptjaxError
from promptjax.models.checkpoint import open_checkpoint
from promptjax.models.families import Kind
from promptjax.models.weights import fingerprint, load_model
from promptjax.prompts.tokenizer import Tokenizer
from promptjax.runtime.devices import Devices
from promptjax.runtime.runner import Runner

_EXAMPLES = {"masked": "FacebookAI/roberta-base", "causal": "openai-community/gpt2"}


class LanguageModel:
    """Loads the weights last, so that a mistake in a task is found before the long download."""

    # The ids that stand for a tuned prompt's vectors, which follow those of the vocabulary.
    soft_prompt: tuple[int, ...] = ()

    def __init__(
        self,
        name: str | Path,
        *,
        generator: bool = False,
        revision: str | None = None,
        dtype: str = "float32",
        batch_tokens: int | None = None,
    ) -> None:
        """A `generator` must be a T5, and no other model may be one."""
        self.checkpoint = open_checkpoint(name, revision=revision)
        self.config = self.checkpoint.config
        self.kind = self.checkpoint.family.kind
        if generator and self.kind != "infilling":
            raise PromptjaxError(
                f"--generator must be a T5, such as google-t5/t5-base, and {name} is a "
                f"{self.kind} language model."
            )
        if not generator and self.kind == "infilling":
            raise PromptjaxError(
                f"{name} is a T5, which serves only as the --generator of promptjax templates "
                f"generate. Give --model one such as {' or '.join(_EXAMPLES.values())}."
            )
        self.tokenizer = Tokenizer(
            self.checkpoint.tokenizer_folder(), vocabulary=self.config.vocabulary, t5=generator
        )
        self.devices = Devices()
        self.dtype, self.batch_tokens = dtype, batch_tokens
        self._runner: Runner | None = None

    def __str__(self) -> str:
        revision = self.checkpoint.revision
        details = f"revision {revision[:10]}, {self.dtype}" if revision else self.dtype
        return f"{self.checkpoint.name} ({details})"

    def require_kind(self, kind: Kind, purpose: str) -> None:
        if self.kind != kind:
            raise PromptjaxError(
                f"{purpose} needs a {kind} language model, such as {_EXAMPLES[kind]}, and "
                f"{self.checkpoint.name} is {self.kind}."
            )

    def runner(self, heads: Sequence[str] = ()) -> Runner:
        """The model on the devices. Refuses a checkpoint that lacks one of `heads`."""
        if self._runner is None or any(getattr(self._runner.model, h) is None for h in heads):
            model = load_model(
                self.checkpoint, heads=heads, dtype=self.dtype, place=self.devices.replicate
            )
            self._runner = Runner(model, self.devices, batch_tokens=self.batch_tokens)
        return self._runner

    def fingerprint(self) -> str:
        """Tells these weights from others, whatever their name, file format and type."""
        return fingerprint(self.runner().model, skip=self.checkpoint.family.heads)

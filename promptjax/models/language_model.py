"""A checkpoint with its tokenizer, and its weights once a method first needs them."""

import copy
import functools
from pathlib import Path
from typing import cast

from promptjax.core.wording import Detail
from promptjax.errors import MissingHeadError, PromptjaxError
from promptjax.io.digests import digest
from promptjax.models import cudnn_trial, sentence
from promptjax.models.checkpoint import CHAT_TEMPLATE, open_checkpoint
from promptjax.models.config import Config
from promptjax.models.encoder_config import EncoderConfig
from promptjax.models.family import Kind
from promptjax.models.heads import HEAD_NAMES, stored_heads
from promptjax.models.hub import Need
from promptjax.models.tokenizer import Tokenizer
from promptjax.models.weights import fingerprint, load_model
from promptjax.runtime import hosts
from promptjax.runtime.budget import memory_errors
from promptjax.runtime.compilation import use_persistent_cache
from promptjax.runtime.devices import Devices
from promptjax.runtime.runner import Runner

_KINDS = {
    "masked": ("a masked language model", "FacebookAI/roberta-base"),
    "causal": ("a causal language model", "openai-community/gpt2"),
    "encoder-decoder": ("an encoder-decoder", "google-t5/t5-base"),
}
_ONLY_NLI = "promptjax runs its architecture only for `method=nli`"
# Defaults that are supported by their publisher's description alone.
_UNTRIED = ("uer/gpt2-chinese-cluecorpussmall", "uer/t5-base-chinese-cluecorpussmall")
_CPU_CHUNK, _CHUNK, _LARGEST_CHUNK = 512, 4096, 32768


class LanguageModel:
    """Loads the weights last, so that a mistake in a task is found before the long download."""

    # The ids that stand for a tuned prompt's vectors, which follow those of the vocabulary.
    soft_prompt: tuple[int, ...] = ()

    def __init__(
        self,
        name: str | Path,
        *,
        revision: str | None = None,
        dtype: str = "float32",
        batch_tokens: int | None = None,
        shard: bool | None = None,
    ) -> None:
        """Its scores are exact unless `dtype` asks otherwise, so `auto` means float32 here.

        With `shard`, each device holds a slice of the weights. By default it does where a copy
        would fill over half of it.
        """
        self.checkpoint = open_checkpoint(name, revision=revision)
        if self.checkpoint.family.only_nli and cast(EncoderConfig, self.config).entailment is None:
            raise PromptjaxError(
                f"{name} has no {HEAD_NAMES['entailment']}, and {_ONLY_NLI}. Choose one that has, "
                "such as facebook/bart-large-mnli."
            )
        self.tokenizer = Tokenizer(
            self.checkpoint.tokenizer_folder(),
            vocabulary=self.config.vocabulary,
            t5=self.kind == "encoder-decoder",
        )
        use_persistent_cache()
        self.devices = Devices()
        self.dtype = "float32" if dtype == "auto" else dtype
        self.batch_tokens, self._shard = batch_tokens, shard
        self._runner: Runner | None = None
        self._fingerprint: str | None = None

    def __str__(self) -> str:
        revision = self.checkpoint.revision
        details = f"revision {revision[:10]}, {self.dtype}" if revision else self.dtype
        if attention := cudnn_trial.describe(self.checkpoint, self.dtype):
            details += f"; {attention}"
        return f"{self.checkpoint.name} ({details})"

    def describe(self, *others: "LanguageModel") -> list[str]:
        """Lines of a summary, also for `others` on the same devices. This loads the weights."""
        models = {each.checkpoint.name: each for each in (self, *others)}
        lines = [f"devices: {self.devices}; model{'s' * (len(models) > 1)}: {', '.join(models)}"]
        for name, model in models.items():
            lines.append(Detail(f"model: {model}"))
            if name in _UNTRIED:
                lines.append(f"promptjax has never been tested on {name}.")
            if (runner := model.runner()).sharded:
                held, total = runner.held_bytes / 1e6, runner.weight_bytes / 1e6
                lines.append(f"weights: sharded, {held:,.3f} of {total:,.3f} MB on each device")
        return lines

    @property
    def config(self) -> Config:
        return self.checkpoint.config

    @property
    def kind(self) -> Kind:
        return self.checkpoint.family.kind

    def require_kind(self, kind: str | None, purpose: str) -> None:
        self._refuse_if_only_nli(purpose)
        if kind is not None and kind != self.kind:
            needed, example = _KINDS[kind]
            raise PromptjaxError(
                f"{purpose} needs {needed}, such as {example}, and {self.checkpoint.name} is "
                f"{_KINDS[self.kind][0]}."
            )

    def require_one_stack(self, purpose: str) -> None:
        """An encoder or a decoder, and not both, as T5 and BART are."""
        self._refuse_if_only_nli(purpose)
        if self.kind == "encoder-decoder":
            raise PromptjaxError(
                f"{purpose} needs a masked or a causal language model, such as "
                f"{_KINDS['masked'][1]} or {_KINDS['causal'][1]}, and {self.checkpoint.name} is "
                "an encoder-decoder."
            )

    def _refuse_if_only_nli(self, purpose: str) -> None:
        if self.checkpoint.family.only_nli:
            raise PromptjaxError(
                f"{purpose} needs a `model` other than {self.checkpoint.name}: {_ONLY_NLI}."
            )

    @property
    def chats(self) -> bool:
        """Whether it is causal and has a chat template. No weights are downloaded."""
        return self.kind == "causal" and bool(self.tokenizer.chat_template)

    @property
    def _tuned_to_chat(self) -> bool:
        """Qwen's base models have a template too, but never stop where it ends a reply."""
        ends = self.tokenizer.after_reply
        return self.chats and (not ends or self.checkpoint.may_stop_at(ends))

    def fetch_chat_template(self) -> None:
        """Fetches a chat template that whatever filled the cache left out."""
        lacking = self.kind == "causal" and not self.chats
        if lacking and self.checkpoint.file(CHAT_TEMPLATE, need=Need.REQUIRED):
            self.tokenizer = Tokenizer(self.checkpoint.folder, vocabulary=self.config.vocabulary)

    def has_head(self, head: str) -> bool:
        """For a head that the job needs. Unlike `heads`, it asks the hub for that head's files."""
        if head == "sentence":
            return sentence.has_pooling(self.checkpoint)
        if head == "chat" and self.kind == "causal":  # Any template serves, a base model's too.
            self.fetch_chat_template()
            return self.chats and "words" in self.heads
        return head in self.heads

    @property
    def heads(self) -> frozenset[str]:
        """Which of `words`, `next_sentence`, `entailment` and `sentence` the files really have.

        This downloads the weights, and reads only their names. An encoder-decoder, and a model that
        was tuned to chat, has `chat` too.
        """
        heads = self._stored_heads
        # sentence-transformers saves a model without its heads, so one with a head seldom pools.
        if sentence.has_pooling(self.checkpoint, Need.RARE if heads else Need.REQUIRED):
            heads |= {"sentence"}
        replies = self._tuned_to_chat or self.kind == "encoder-decoder"
        return heads | {"chat"} if replies and "words" in heads else heads

    @functools.cached_property
    def _stored_heads(self) -> frozenset[str]:
        return stored_heads(self.checkpoint)

    @functools.cached_property
    def _only_embeds(self) -> bool:
        headless = self.kind == "causal" and "words" not in self._stored_heads
        return headless and sentence.has_pooling(self.checkpoint)

    def require_head(self, head: str, purpose: str) -> None:
        if head not in self._stored_heads:
            raise MissingHeadError(
                f"{self.checkpoint.name} has no {HEAD_NAMES[head]}. {purpose} needs a `model` "
                "that was saved with one."
            )

    @functools.cached_property
    def sentence_modules(self) -> sentence.Modules:
        """How a sentence-transformers checkpoint makes a vector of a text. Refuses any other."""
        self.require_one_stack("The embedding method")
        return sentence.read_modules(self.checkpoint)

    def runner(self, head: str | None = None) -> Runner:
        """The model on the devices. Refuses a checkpoint that lacks `head`."""
        modules = self.checkpoint.family.heads.get(head or "", ())
        if head == "words" and self._only_embeds:
            raise PromptjaxError(
                f"{self.checkpoint.name} has no head that predicts words. It takes "
                "`method=embedding`."
            )
        if self._runner is None or any(getattr(self._runner.model, m) is None for m in modules):
            remedy = "Use `dtype=bfloat16`, more devices with `shard`, or a smaller `model`."
            with memory_errors("on the weights", remedy):
                model = load_model(
                    self.checkpoint,
                    head=head,
                    headless=self._only_embeds,
                    dtype=self.dtype,
                    devices=self.devices,
                    shard=self._shard,
                )
            self._runner = Runner(model, self.devices, batch_tokens=self.batch_tokens)
            if self.devices.hosts > 1:
                facts = [self.identity(), self._runner.batch_tokens, model.config.cudnn_attention]
                hosts.require_same(
                    "their model or their kind of device", [*facts, self._runner.sharded]
                )
                if self._runner.sharded:  # Hashing then takes every host; the leader saves alone.
                    self.fingerprint("entailment" if "entailment" in self._stored_heads else None)
        return self._runner

    def chunk_size(self, *, by_token: bool = False) -> int:
        """How many texts to score between two results: some batches' worth, for every device.

        With `by_token`, a masked model makes a pass for each token and not for each text.
        """
        texts = (_CPU_CHUNK if self.devices.platform == "cpu" else _CHUNK) * self.devices.count
        return min(texts, _LARGEST_CHUNK) // (8 if by_token and self.kind == "masked" else 1)

    def fingerprint(self, head: str | None = None) -> str:
        """Tells these weights from others, whatever their name, file format and type.

        It covers the body, and `head` if that is `entailment` or `sentence`. Saved classifiers
        hold fingerprints that leave the other heads out.
        """
        if self._fingerprint is None:
            # The same whether or not a second table in the file has untied the output.
            skip = self.checkpoint.family.head_modules | ({"output"} if self.config.tied else set())
            self._fingerprint = fingerprint(self.runner().model, skip=skip)
        if head == "entailment":
            return digest([self._fingerprint, self._entailment_fingerprint])
        if head == "sentence":
            return digest([self._fingerprint, self.sentence_modules.fingerprint()])
        return self._fingerprint

    @functools.cached_property
    def _entailment_fingerprint(self) -> object:
        model = self.runner("entailment").model
        return [fingerprint(model.class_head, skip=()), model.config.entailment]

    def in_dtype(self, dtype: str) -> "LanguageModel":
        """The same checkpoint, whose weights load anew."""
        other = copy.copy(self)
        other.dtype, other._runner = dtype, None
        return other

    def identity(self) -> object:
        """All about the model that a score depends on."""
        return [self.checkpoint.content, self.dtype]

    def shard(self) -> None:
        """Makes room for tuning: each device keeps a slice of the weights."""
        self.fingerprint()  # Saving needs it, and every host still has them whole.
        self.runner().shard()

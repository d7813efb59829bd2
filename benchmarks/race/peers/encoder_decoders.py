"""An encoder-decoder in PyTorch, as a careful user would run it.

A question is encoded once. So are its keys and values for the decoder, and the start token, into
transformers' cache, which every name then continues. The head runs only at scored positions.
"""

import torch
import transformers

from race.job import Job
from race.peers.base import Peer, in_batches


class EncoderDecoder(Peer):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        model = transformers.AutoModelForSeq2SeqLM.from_pretrained(job.model, dtype=job.dtype)
        self.model = model.to(self.device).eval()

    def question(self, job: Job, batch: int) -> list[list[float]]:
        questions = self.tokenizer(job.questions())["input_ids"]
        names, scored = self.padded(self.tokenizer(list(job.words))["input_ids"])
        count = len(names)

        def work(rows: list[list[int]]) -> list[list[float]]:
            ids, mask = self.padded(rows)
            encoded = self.model.encoder(input_ids=ids, attention_mask=mask).last_hidden_state
            first = self.model.decoder(
                input_ids=torch.zeros_like(ids[:, :1]),
                encoder_hidden_states=encoded,
                encoder_attention_mask=mask,
                use_cache=True,
            )
            first.past_key_values.batch_repeat_interleave(count)
            states = self.model.decoder(
                input_ids=names[:, :-1].repeat(len(rows), 1),
                # Only its shape is read, since the cache has its keys and values.
                encoder_hidden_states=encoded[:1].expand(len(rows) * count, -1, -1),
                encoder_attention_mask=mask.repeat_interleave(count, 0),
                past_key_values=first.past_key_values,
            ).last_hidden_state
            targets, later = names[:, 1:].repeat(len(rows), 1), scored[:, 1:].repeat(len(rows), 1)
            table = torch.zeros(targets.shape, device=self.device)
            table[later.bool()] = -torch.nn.functional.cross_entropy(
                self._logits(states[later.bool()]), targets[later.bool()], reduction="none"
            )
            firsts = self._logits(first.last_hidden_state[:, 0]).log_softmax(1)[:, names[:, 0]]
            return (firsts + table.sum(1).reshape(-1, count)).tolist()

        return in_batches(work, questions, list(map(len, questions)), batch)

    def _logits(self, states: torch.Tensor) -> torch.Tensor:
        """Flan-T5's head is its own, so the states are not scaled."""
        return self.model.lm_head(states).float()

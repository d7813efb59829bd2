"""Each method from its definition: one unpadded sequence at a time, nothing shared or packed.

This uses the transformers tokenizer as it comes, and of promptjax only the models, which
`models/test_parity.py` holds to PyTorch.
"""

import functools
import re

import jax
import numpy as np
import transformers
from scipy import special

from tests import tiny


@jax.jit
def _forward(model, ids, segments, visible):
    inputs = dict(embeddings=model.tokens(ids), positions=np.arange(ids.shape[1])[None])
    if segments is None:
        return model(**inputs, visible=visible).states[0]
    return model(**inputs, visible=visible, segments=segments).states[0]


@functools.partial(jax.jit, static_argnames="reads")
def decoded(model, inputs, fed, reads=None):
    """An encoder-decoder's logits after each of the tokens `fed`, for inputs padded with -1."""
    rows, length, present = len(inputs), len(fed), (inputs >= 0)[:, None]
    states, _ = model.decode(
        ids=jax.numpy.tile(fed, (rows, 1)),
        positions=np.arange(length)[None],
        visible=np.tile(np.tri(length, dtype=bool), (rows, 1, 1)),
        source=model.memorise(model.encode(ids=inputs.clip(0), visible=present), reads=reads),
        source_visible=present,
    )
    return model.logits(states)


@functools.cache
def reply_scores(source, reply, name=tiny.T5):
    """The log-probability of each token of a reply and of the end token. Both are whole strings."""
    inputs, targets = _tokenizer(name)([source, reply])["input_ids"]
    model = tiny.model(name).runner().model
    start = _tokenizer(name).cls_token_id
    fed = [0, *targets] if start is None else targets
    logits = decoded(
        model,
        np.pad(inputs, (0, tiny.CONTEXT - len(inputs)), constant_values=-1)[None],
        np.pad(fed, (0, tiny.CONTEXT - len(fed))),
    )
    table = special.log_softmax(np.asarray(logits[0], np.float64), axis=-1)
    return table[range(len(fed) - 1), fed[1:]]


@functools.cache
def _tokenizer(name):
    is_bert = (tiny.MODELS / name / "vocab.txt").is_file() and "t5" in name
    loader = transformers.BertTokenizer if is_bert else transformers.AutoTokenizer
    return loader.from_pretrained(tiny.MODELS / name)


class Naive:
    def __init__(self, name):
        self.tokenizer = _tokenizer(name)
        self.model = tiny.model(name).runner().model
        self.causal = self.model.causal

    def encode(self, text):
        return self.tokenizer.encode(text, add_special_tokens=False)

    def states(self, ids, segments=()):
        # Filled up to the context only so that one compilation serves; no token sees the filling.
        def filled(values):
            return np.pad(np.array(values, int), (0, tiny.CONTEXT - len(values)))[None]

        visible = np.tile(np.arange(tiny.CONTEXT) < len(ids), (1, tiny.CONTEXT, 1))
        if self.causal:
            return _forward(self.model, filled(ids), None, np.tril(visible))
        return _forward(self.model, filled(ids), filled(segments), visible)

    def log_probabilities(self, ids):
        logits = np.asarray(self.model.logits(self.states(ids)), np.float64)
        return special.log_softmax(logits, axis=-1)

    def pieces(self, template, text, word):
        """The ids of each stretch and slot of a template, and which of them is the label."""
        parts = re.split(r"( ?\{text\}| ?\{label\})", template)
        label = next(i for i, part in enumerate(parts) if part.endswith("{label}"))
        return [self.encode(part.format(text=text, label=word)) for part in parts], label

    def cloze(self, template, text, word):
        pieces, label = self.pieces(template, text, word)
        answer, pieces[label] = pieces[label], [self.tokenizer.mask_token_id] * len(pieces[label])
        start = 1 + sum(map(len, pieces[:label]))
        table = self.log_probabilities(self.enclose([i for piece in pieces for i in piece]))
        return np.mean([table[start + offset, token] for offset, token in enumerate(answer)])

    def enclose(self, ids):
        return [self.tokenizer.cls_token_id, *ids, self.tokenizer.sep_token_id]

    def nsp(self, template, text, word):
        statement = template.replace("{text}", "").format(label=word).strip()
        pair = (text, statement) if template.startswith("{text}") else (statement, text)
        encoded = self.tokenizer(*pair, return_token_type_ids=True)
        states = self.states(encoded["input_ids"], encoded["token_type_ids"])
        is_next, is_not = np.asarray(self.model.head("next_sentence", states[0]))
        return is_next - is_not

    def token_scores(self, ids, *, special_tokens=True, words=None):
        """The log-probability of each scored token, for a perplexity."""
        if self.causal:
            ids = [self.tokenizer.bos_token_id] * special_tokens + ids
            table = self.log_probabilities(ids)
            return [table[i - 1, ids[i]] for i in range(1, len(ids))]
        scores, words = [], words or range(len(ids))
        for i, token in enumerate(ids):
            hidden = [
                self.tokenizer.mask_token_id if j >= i and words[j] == words[i] else other
                for j, other in enumerate(ids)
            ]
            table = self.log_probabilities(self.enclose(hidden) if special_tokens else hidden)
            scores.append(table[i + special_tokens, token])
        return scores

    def scores_after(self, context, ids, *, size, special_tokens=True, words=None):
        """As `token_scores`, after the ids in `context`, with each token's window cut out anew."""
        whole, scores = context + ids, []
        for i in range(len(context), len(whole)):
            if not self.causal:
                block = i - (i - len(context)) % (size - size // 2)
                left = int(np.clip(block - size // 4, 0, max(0, len(whole) - size)))
                seen = whole[left : left + size]
                for j in range(i, left + len(seen)):
                    if j == i or (words and words[j - len(context)] == words[i - len(context)]):
                        seen[j - left] = self.tokenizer.mask_token_id
                table = self.log_probabilities(self.enclose(seen) if special_tokens else seen)
                scores.append(table[i - left + special_tokens, whole[i]])
                continue
            first = max(size, len(context))
            left = 0 if i < first else i - (i - first) % (size - size // 2) - size // 2
            if seen := [self.tokenizer.bos_token_id] * special_tokens + whole[left:i]:
                scores.append(self.log_probabilities(seen)[len(seen) - 1, whole[i]])
        return scores

    def template_perplexity(self, template, text, words, *, special_tokens=True):
        filled = [[i for p in self.pieces(template, text, word)[0] for i in p] for word in words]
        scores = [self.token_scores(ids, special_tokens=special_tokens) for ids in filled]
        return np.mean([np.exp(-np.mean(each)) for each in scores])

    def causal_scores(self, template, text, words, method, demos=(), reduce=np.mean, end=True):
        """One score for each word, after the `(text, word)` pairs in `demos`."""
        if method == "direct++":
            direct = functools.partial(
                self.causal_scores,
                words=words,
                method="direct",
                demos=demos,
                reduce=reduce,
                end=end,
            )
            return direct(template, text) - direct(template, "N/A")
        lead, _, rest = template.partition("{text}")
        if "{label}" in lead:
            lead, rest = "", lead + rest

        def pair(text, word):
            pieces = [lead + text, rest.format(label=word).strip()]
            return pieces[::-1] if method == "channel" else pieces

        contexts, answers = [], []
        for word in words:
            pieces = [piece for demo in [*demos, (text, word)] for piece in pair(*demo)]
            ids = [self.encode(piece if i == 0 else f" {piece}") for i, piece in enumerate(pieces)]
            contexts.append([self.tokenizer.bos_token_id, *(i for p in ids[:-1] for i in p)])
            answers.append(ids[-1] + [self.tokenizer.eos_token_id] * end)
        skip = 0
        while method == "direct" and len({answer[skip] for answer in answers}) == 1:
            skip += 1
        scores = []
        for context, answer in zip(contexts, answers, strict=True):
            table = self.log_probabilities(context + answer)[len(context) - 1 :]
            scores.append(reduce([table[i, answer[i]] for i in range(skip, len(answer))]))
        return np.array(scores)


naive = functools.cache(Naive)

"""The chat method on an encoder-decoder, which reads a text with all the classes and names one.

Classes that do not fit one question are asked in groups, and the groups' winners meet in another.
"""

import collections
import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from promptjax.core.inputs import Text
from promptjax.core.progress import Progress, part, silent
from promptjax.core.ragged import Ragged, Tokens
from promptjax.core.scores import Scores
from promptjax.engines.cutting import cut_to_string
from promptjax.engines.encoder_decoder import Controls
from promptjax.engines.replies import Reply, score_replies
from promptjax.engines.texts import Texts, require_finite
from promptjax.methods.demonstrations import default_limit, note_shortened, note_used, require_room
from promptjax.models.language_model import LanguageModel
from promptjax.prompts.question import INSTRUCTION, Choices, Question
from promptjax.prompts.rendering import text_limit
from promptjax.prompts.task import Example, Prompts


class _Answers(NamedTuple):
    """A class that a text was not asked about scores NaN. `states` are a mean over the groups."""

    scores: Float[np.ndarray, "text class"]
    states: Float[np.ndarray, "text features"]


class MultipleChoice:
    """A label word scores the summed log-probability of its tokens and of the end token.

    Attributes:
      notes: How the classes and the demonstrations were made to fit.
      used: The most demonstrations that any template shows, which are the last ones.
    """

    def __init__(
        self,
        model: LanguageModel,
        prompts: Prompts,
        *,
        demos: str = "none",
        demonstrations: Sequence[Example] = (),
        max_length: int | None = None,
        keep_states: bool = False,
    ) -> None:
        """With `keep_states`, the scores hold the decoder's state as it begins to reply."""
        self._tokenizer = tokenizer = model.tokenizer
        self._controls, self._context = Controls.of(model), model.config.context
        self._features = model.config.features if keep_states else None
        self._questions = [Question(each, tokenizer) for each in prompts.templates]
        self._instruction = self._controls.opening + tokenizer.piece(INSTRUCTION)
        self.notes: list[str] = []
        self.used, self._only_starts = 0, prompts.one_mask

        around = max(len(each.before + each.after) for each in self._questions)
        overhead = len(self._instruction) + around + 1
        free = text_limit(None, context=self._context, overhead=overhead)
        # The list leaves a quarter of the context to the text, or up to half if that is asked for.
        # With demonstrations it leaves half, which they and the text share.
        kept = min(max_length or free // 4, free // 2) if demos == "none" else free // 2
        self._choices = choices = Choices(prompts.verbalizer, tokenizer, room=free - kept)
        groups = choices.groups(choices.order)
        free = free - len(choices.listings(groups).values) if len(groups) == 1 else kept
        if len(groups) > 1:
            self.notes.append(
                f"The classes do not fit one question, so they are asked in {len(groups)} groups, "
                "and then the best of each together."
            )
        if choices.shortened:
            self.notes.append(f"descriptions shortened to fit the question: {choices.shortened}")

        self.limit = min(max_length or free, free)
        self._histories: list[list[Tokens]] = [[()]] * len(self._questions)
        if demos != "none":
            # A short context must still hold one demonstration beside the text.
            answer = max(len(choices.words[each.label][0]) for each in demonstrations)
            usual = default_limit((free - around - answer) // 2)
            self.limit = min(max_length or usual, free)
            examples = [
                Example(cut_to_string(text, tokenizer, limit=self.limit), label)
                for text, label in demonstrations
            ]
            room = free - self.limit
            self._histories = [self._show(q, examples, demos, room=room) for q in self._questions]
            self.notes += note_shortened(demonstrations, tokenizer, limit=self.limit)
        self._runner = model.runner("words")

    def __call__(self, texts: Sequence[Text], progress: Progress = silent) -> Scores:
        forms = [question.form for question in self._questions]
        tokens = Texts(texts, self._tokenizer, limit=self.limit, forms=forms)
        shape = (len(self._questions), len(tokens))
        raw = np.zeros((*shape, len(self._choices.order)))
        states = None if self._features is None else np.zeros((*shape, self._features), np.float32)
        progress = part(progress, 1 / sum(map(len, self._histories)))
        for number, question in enumerate(self._questions if tokens else ()):
            for history in self._histories[number]:
                before, after = history + question.before, (*question.after, self._controls.end)
                endings = Ragged.join(before, tokens.ids[question.form], after)
                answers = self._rank(endings, [self._choices.order] * len(tokens), progress)
                raw[number] += answers.scores
                if states is not None:
                    states[number] = answers.states
        return tokens.scores(raw, states)

    def _rank(
        self, endings: Ragged, classes: Sequence[Sequence[int]], progress: Progress
    ) -> _Answers:
        """Scores each text's `classes`. `endings` are what follows the list in each question.

        A group's winner scores what it does among the winners. The others of its group stay as far
        behind it as they were.
        """
        groups = list(map(functools.cache(self._choices.groups), map(tuple, classes)))
        most = max(map(len, groups))
        share = 1 if most == 1 else most / (most + 1)
        answers = self._ask(endings, groups, part(progress, share))
        if most == 1:
            return answers
        rows = np.flatnonzero([len(own) > 1 for own in groups])
        winners = [
            [group[answers.scores[row, group].argmax()] for group in groups[row]] for row in rows
        ]
        finals = self._rank(endings.take(rows), winners, part(progress, 1 - share)).scores
        for row, own, final in zip(rows, winners, finals, strict=True):
            for group, winner in zip(groups[row], own, strict=True):
                answers.scores[row, group] += final[winner] - answers.scores[row, winner]
        return answers

    def _ask(
        self, endings: Ragged, groups: Sequence[Sequence[tuple[int, ...]]], progress: Progress
    ) -> _Answers:
        """One question for each of a text's groups."""
        choices = self._choices
        asked = [group for own in groups for group in own]
        numbers = {group: number for number, group in enumerate(dict.fromkeys(asked))}
        offered = np.array([numbers[group] for group in asked])
        counts = np.array(list(map(len, groups)))
        owners = np.repeat(np.arange(len(groups)), counts)
        listings = choices.listings(numbers).take(offered)
        by_word, states = score_replies(
            self._runner,
            Ragged.join(self._instruction, listings, endings.take(owners)),
            list(map(self._replies, numbers)),
            offered=offered,
            start=self._controls.start,
            progress=progress,
        )
        require_finite(by_word)

        classes = Ragged.of(numbers).take(offered)
        words = np.array(list(map(len, choices.words)))[classes.values]
        pooled = np.logaddexp.reduceat(by_word, np.cumsum(words) - words) - np.log(words)
        scores = np.full((len(groups), len(choices.words)), np.nan)
        scores[owners[classes.owners], classes.values] = pooled
        return _Answers(
            scores, np.add.reduceat(states, np.cumsum(counts) - counts) / counts[:, None]
        )

    def _replies(self, group: Sequence[int]) -> list[Reply]:
        """The start of a word all but settles the rest, which is most of a decoder's work."""
        whole = [(*word, self._controls.end) for n in group for word in self._choices.words[n]]
        if not self._only_starts:
            return list(map(Reply, whole))
        starts = [[word[: size + 1] for size in range(len(word))] for word in whole]
        counts = collections.Counter(itertools.chain(*starts))
        return [Reply(next((each for each in own if counts[each] == 1), own[-1])) for own in starts]

    def _show(
        self, question: Question, examples: Sequence[Example], demos: str, *, room: int
    ) -> list[Tokens]:
        """What precedes the text: all demonstrations that fit, or each of them alone."""
        shown = [
            question.demonstration(each, self._choices.words[each.label][0], limit=self.limit)
            for each in examples
        ]
        if demos == "ensemble":
            used = len(shown) if max(map(len, shown)) <= room else 0
        else:
            used = int(np.sum(np.cumsum([len(each) for each in reversed(shown)]) <= room))
            shown = [tuple(itertools.chain(*shown[len(shown) - used :]))]
        require_room(used, context=self._context, limit=self.limit)
        self.used = max(self.used, used)
        note = note_used(used, len(examples), demos=demos, template=question.template)
        if note not in self.notes:
            self.notes.append(note)
        return shown

"""How long it takes to distil from so many texts, and how many a budget allows."""

from collections.abc import Sequence

from promptjax.auto.timing import Timing
from promptjax.core.inputs import Text
from promptjax.pipeline.fitted import Pipeline
from promptjax.pipeline.pace import decided_once, pace_of
from promptjax.pipeline.source import Source
from promptjax.pipeline.work import tokens_in, work_of
from promptjax.pipeline.workload import Workload
from promptjax.runtime.journal import Journal
from promptjax.tuning.settings import Settings

# On a CPU, a step of training takes so many times as long as it takes to answer its texts.
_BY_TRAINING = 6.0
# To compile that step, fit the last layer and save the student.
_SECONDS_BESIDE = 25.0
_FEWEST_TEXTS = 200


def texts_in_time(
    teacher: Pipeline,
    student: Source,
    texts: Sequence[Text],
    settings: Settings,
    *,
    labelled: int,
    workload: Workload,
    journal: Journal,
) -> int:
    """How many of the `texts` to learn from, beside so many `labelled` ones in each epoch."""

    def decide() -> list[float]:
        asking = Timing.of(teacher.full, workload, journal=journal).seconds_for(teacher)
        work = work_of(student, tokens_in(texts)).mean()
        training = _BY_TRAINING * work * pace_of(student, texts[:500], asked=1)

        def seconds(count: int) -> float:
            plan = settings.student_plan(
                examples=count + labelled, layers=student.model.config.layers
            )
            return _SECONDS_BESIDE + count * asking + plan.steps * plan.batch_size * training

        count = len(texts)
        if workload.minutes is not None:
            fewest, left = min(_FEWEST_TEXTS, count), workload.seconds_left
            if seconds(fewest) > left:
                raise workload.too_little(lacking=seconds(fewest) - left)
            count = next(n for n in range(count, 0, -1) if seconds(n) <= left)
        workload.announce(workload.elapsed + seconds(count))
        return [count]

    if workload.minutes is None:
        return int(decide()[0]) if workload.wants_estimate() else len(texts)
    facts = [teacher.identity(), student.model.identity(), workload.minutes, settings]
    return int(decided_once(journal, facts, texts, decide)[0])

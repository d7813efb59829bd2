"""Has a model behind a chat server label texts, and asks for no answer twice."""

import collections
import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed

from promptjax.core.inputs import Text
from promptjax.core.progress import bar
from promptjax.core.wording import listed
from promptjax.data.cells import as_number
from promptjax.errors import PromptjaxError
from promptjax.io import stopping
from promptjax.io.chat_server import TIMEOUT, ChatServer, ServerError, address_of, is_local
from promptjax.io.digests import digest
from promptjax.pipeline.options import Options, require_count
from promptjax.prompts.labelling import MOST_CHARACTERS, Labelling, is_cut
from promptjax.runtime import hosts
from promptjax.workflows import Report
from promptjax.workflows.answers import Answer, KeptAnswers

PARALLEL, _MOST_PARALLEL = 4, 64
# So many texts may each use up the time-out before the server counts as too slow for the job.
_MOST_UNANSWERED = 5


@dataclasses.dataclass(frozen=True)
class Llm:
    """The flags `--llm`, `--llm_model`, `--llm_parallel` and `--llm_timeout`."""

    address: str
    model: str
    parallel: int
    timeout: int

    def connect(self, cleanup: contextlib.ExitStack, report: Report, *, trial: str) -> ChatServer:
        """It sends nothing yet, and says that the server is about to be tried with a `trial`."""
        server = ChatServer(self.address, self.model, timeout=self.timeout, report=report)
        cleanup.callback(server.close)
        report(f"trying {self.model} at {self.address}, with {trial}")
        if self.address.startswith("http:") and not is_local(self.address):
            report("warning: with http, the texts and any key cross the network unencrypted.")
        return server


def llm_of(
    url: str | None, model: str | None, parallel: int | None, timeout: int | None, *, audit: bool
) -> Llm | None:
    """None without a `url`. Nothing else, such as the environment, can name a server."""
    if url is None:
        for name, value in dict(model=model, parallel=parallel, timeout=timeout).items():
            if value is not None:
                raise PromptjaxError(f"`llm_{name}` needs `llm`, the address of a chat server.")
        return None
    address = address_of(str(url))
    if not (isinstance(model, str) and model.strip()):
        raise PromptjaxError("`llm` needs `llm_model`, the name of one of the server's models.")
    if audit:
        raise PromptjaxError(
            "`audit` cannot go with `llm`: a model's labels would measure only how often the "
            "classifier agrees with that model. Have a person label the audit."
        )
    require_count("llm_parallel", parallel)
    if (parallel or 0) > _MOST_PARALLEL:
        raise PromptjaxError(f"`llm_parallel` is at most {_MOST_PARALLEL}, not {parallel}.")
    require_count("llm_timeout", timeout)
    return Llm(address, model.strip(), parallel or PARALLEL, timeout or TIMEOUT)


@contextlib.contextmanager
def labelling(
    llm: Llm, options: Options, *, report: Report, bars: bool
) -> Iterator[Callable[[Sequence[Text]], list[Answer]]]:
    """Tries the server, and gives what labels texts. Of several hosts, only the leader calls it.

    Without the `cache` of `options`, the answers are kept only until every text has one.
    """
    with contextlib.ExitStack() as cleanup:
        labeller = Labeller(llm, options, report=report, bars=bars)
        hosts.from_leader(lambda: labeller.open(cleanup))
        stopping.advice.append(labeller.how_to_go_on)
        cleanup.callback(stopping.advice.remove, labeller.how_to_go_on)
        try:
            yield lambda texts: hosts.from_leader(lambda: labeller.label(texts))
        except BaseException as error:
            for note in labeller.how_to_go_on():
                error.add_note(note)
            raise
        if hosts.is_leader() and not (options.cache or labeller.has_failed_texts):
            labeller.answers.discard()


class Labeller:
    """One job's calls. `labelling` makes one."""

    def __init__(self, llm: Llm, options: Options, *, report: Report, bars: bool) -> None:
        self._llm, self._options, self._report, self._bars = llm, options, report, bars
        self._prompts, self._shape = options.read_prompts(), options.read_shape()
        self._question = Labelling(self._prompts, self._shape, pairs=bool(options.pair_column))
        self._known: dict[str, Answer] = {}
        self._faults: dict[str, ServerError] = {}

    def open(self, cleanup: contextlib.ExitStack) -> None:
        """Finds what would fail, with a made-up text."""
        llm, question, verbalizer = self._llm, self._question, self._prompts.verbalizer
        self._server = llm.connect(cleanup, self._report, trial="the classes and a made-up text")
        if not verbalizer.described() and None not in map(as_number, verbalizer.flat_words):
            self._report(
                f"warning: all that {llm.model} is told of the classes is their numbers. Give "
                "them words or descriptions."
            )
        reply = self._server.check(question.instruction, question.trial, question.schema)
        if question.read(reply) is None:
            self._report("warning: the trial's answer is no class; the server may ignore schemas.")
        model = [llm.address, llm.model, self._server.answers_as]
        self.answers = KeptAnswers([model, question.instruction, self._shape, self._options.cache])
        cleanup.callback(self.answers.close)

    def label(self, texts: Sequence[Text]) -> list[Answer]:
        """Each text's classes; None where the model named none of them, or the server failed."""
        messages = list(map(self._question.message, texts))
        keys = list(map(digest, messages))
        self._known = self.answers.among(keys)
        missing = {k: m for k, m in zip(keys, messages, strict=True) if k not in self._known}
        if earlier := sum(key in self._known for key in keys):
            self._report(f"answers that were kept from an earlier run: {earlier}")
        if cut := sum(map(is_cut, texts)):
            self._report(f"texts that are cut to {MOST_CHARACTERS:,} characters: {cut}")
        if missing:
            count = f"{len(missing)} text{'s' * (len(missing) > 1)}"
            self._report(f"sending {count} to {self._llm.model} at {self._llm.address}")
            self._ask_all(missing)
        if self._faults and not self._known:
            raise next(iter(self._faults.values()))
        for line in self._summary(keys):
            self._report(line)
        return [self._known.get(key) for key in keys]

    @property
    def has_failed_texts(self) -> bool:
        return bool(self._faults)

    def how_to_go_on(self) -> list[str]:
        note = f"Answers kept: {len(self._known)}. Running it again asks only for the rest."
        return [note] if self._known else []

    def _ask_all(self, messages: Mapping[str, str]) -> None:
        """However it ends, it waits for the calls that are under way, and starts no other."""
        with (
            bar("asking", len(messages), show=self._bars) as progress,
            ThreadPoolExecutor(self._llm.parallel) as pool,
        ):
            try:
                for call in as_completed(pool.submit(self._ask, *e) for e in messages.items()):
                    call.result()
                    progress(1 / len(messages))
            finally:
                self._server.stopping.set()

    def _ask(self, key: str, message: str) -> None:
        if self._server.stopping.is_set():
            return
        try:
            if (reply := self._reply(key, message)) is not None:
                self.answers.keep(key, answer := self._question.read(reply))
                self._known[key] = answer
        except BaseException:
            self._server.stopping.set()
            raise

    def _reply(self, key: str, message: str) -> str | None:
        """None if the fault is this text's, as with one that is too long. That stops no other."""
        server, question = self._server, self._question
        try:
            return server.ask(question.instruction, message, question.schema)
        except ServerError as error:
            self._faults[key] = error
            unanswered = sum(each.status is None for each in [*self._faults.values()])
            if error.status == 429 or unanswered >= _MOST_UNANSWERED or server.stopping.is_set():
                raise
        server.ask(question.instruction, question.trial, question.schema)  # Fails if all do.
        return None

    def _summary(self, keys: Sequence[str]) -> list[str]:
        answers = [self._known[key] for key in keys if key in self._known]
        given = [answer for answer in answers if answer is not None]
        classes = self._shape.classes
        counts = collections.Counter(classes[number] for answer in given for number in answer)
        shares = listed(f"{name} {count}" for name, count in counts.most_common()) or "no class"
        lines = [f"model-labelled: {len(given)} of {len(keys)} ({shares})"]
        if unused := [name for name in classes if name not in counts]:
            lines.append(
                f"classes without a label: {listed(unused)}; to keep them, name the classes again "
                "where these labels are learnt"
            )
        if outside := len(answers) - len(given):
            lines.append(f"warning: answers outside the classes, left blank: {outside}")
        if faults := [self._faults[key] for key in keys if key in self._faults]:
            lines.append(
                f"warning: texts that the server failed on, left blank: {len(faults)}. Running it "
                f"again asks for them. The first: {faults[0]}"
            )
        return lines

"""A model behind a chat server labels the picked rows."""

import csv
import json
import os
import shutil
import signal
import socket
import sys
import threading
from pathlib import Path

import openpyxl
import pytest

from promptjax import PromptClassifier, PromptjaxError
from promptjax.core.shape import Shape
from promptjax.data.reading import open_table
from promptjax.io import chat_server
from promptjax.prompts.labelling import Labelling
from promptjax.prompts.task import Prompts
from promptjax.workflows.recipe import Recipe
from tests import tiny
from tests.chat_servers import HANG_UP, TRIAL, Mock, llama_server, refusal
from tests.runtime import processes

TEXTS = [f"{kind} {word}" for kind in ("film", "plot") for word in ("good", "bad", "dull", "fun")]
MODEL = tiny.MODELS / "mpnet"
SECRET = "sk-0123456789abcdefghij"


def first_word(text):
    return json.dumps({"label": "film" if TRIAL in text else text.split()[0]})


def except_for(**replies):
    """By the last word of a text."""
    return lambda text: replies.get(text.split()[-1], first_word(text))


def sheet(name="out.csv"):
    with Path(name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def labels(name="out.csv"):
    return {row["text"]: row["label"] for row in sheet(name)}


RIGHT = {text: text.split()[0] for text in TEXTS}


@pytest.fixture(autouse=True)
def _input_and_no_key(_own_folder, monkeypatch):
    tiny.write_csv(Path("in.csv"), text=TEXTS)
    monkeypatch.setattr(chat_server, "_PAUSES", (0, 0))
    for name in ("PROMPTJAX_LLM_KEY", "OPENAI_API_KEY"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def server():
    with Mock(first_word) as mock:
        yield mock


@pytest.fixture
def flags(server):
    task = {"input": "in.csv", "labels": "film,plot", "model": MODEL, "count": 8}
    return task | {"output": "out.csv", "llm": server.url, "llm_model": "big"}


@pytest.fixture
def suggest(cli, flags):
    def run(*words, **changes):
        given = {name: value for name, value in (flags | changes).items() if value is not None}
        return cli("suggest", *words, **given)

    return run


@pytest.fixture
def refused(suggest, monkeypatch):
    """The message of a run that fails before a model loads."""
    monkeypatch.setattr(Recipe, "make", lambda *_, **__: pytest.fail("a model was loaded"))

    def run(*words, **changes):
        result = suggest(*words, **changes)
        assert (result.status, Path("out.csv").exists()) == (2, False)
        return result.err

    return run


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "jsonl", "parquet"])
def test_the_labelled_sheet_serves_as_a_training_file(cli, suggest, server, suffix):
    texts = ["film", "plot", '=plot "fun', "- film\nbad"]
    tiny.write_csv(Path("in.csv"), remark=texts, id=range(4))
    server.name = "a big model of some size"  # More like prose than the texts are.
    server.reply = lambda text: json.dumps({"label": "plot" if "plot" in text else "film"})
    run = suggest(output=f"out.{suffix}", llm_model=server.name)
    assert f"sending 4 texts to {server.name} at {server.url}\n" in run.err
    assert "model-labelled: 4 of 4 (" in run.err
    assert sorted(server.texts) == sorted(texts)

    table = open_table(f"out.{suffix}", escaped=True)
    [chunk] = table.chunks()
    assert (table.columns, table.unread) == (["remark", "id", "label", "picked", "labelled_by"], [])
    expected = zip(texts, ["film", "plot", "plot", "film"], strict=True)
    assert dict(zip(chunk.texts, chunk.labels, strict=True)) == dict(expected)
    assert {row["labelled_by"] for row in chunk.rows} == {server.name}
    assert cli("classify", input="in.csv", train=f"out.{suffix}", model=MODEL, save="saved").records
    assert labels_of_saved() == {"film": 2, "plot": 2}


def labels_of_saved():
    found = [row["label"] for row in sheet("saved/labels.csv")]
    return {name: found.count(name) for name in found}


def test_a_correction_is_learnt_and_never_overwritten(cli, suggest):
    tiny.write_csv(Path("in.csv"), text=TEXTS, kind=[""] * 8)
    suggest(output="out.xlsx", label_column="kind")
    book = openpyxl.load_workbook("out.xlsx")
    for cell in book.worksheets[0]["C"][1:4]:
        cell.value = "rest"
    book.save("out.xlsx")
    assert "destroy: 8 in all" in suggest(output="out.xlsx").err
    cli(
        "classify", input="in.csv", train="out.xlsx", label_column="kind", model=MODEL, save="saved"
    )
    assert labels_of_saved()["rest"] == 3


def test_a_sheet_as_the_input(cli, suggest, server):
    tiny.write_csv(Path("in.csv"), text=[*TEXTS, "film =", "=plot fun"])
    server.reply = except_for(fun="?")
    suggest(count=10)
    run = cli("classify", input="out.csv", labels="film,plot", model=MODEL)
    assert "=plot fun" in [each["text"] for each in run.records]
    assert "labelled by big. On model-labelled rows, the accuracy is only the agreement" in run.err
    assert "labelled by big." in cli("classify", input="in.csv", train="out.csv", model=MODEL).err
    server.name, server.reply = "bigger", lambda text: "plot"
    suggest(input="out.csv", output="rest.csv", llm_model="bigger")
    assert [(row["label"], row["labelled_by"]) for row in sheet("rest.csv")] == [
        ("plot", "bigger")
    ] * 3
    assert (
        list(sheet("rest.csv")[0]) == "text picked_2 labelled_by_2 label picked labelled_by".split()
    )


def test_what_is_sent(suggest, server):
    tiny.write_csv(Path("in.csv"), a=["film"], b=["x" * 13_000], c=["plot"], mail=["private"])
    tiny.write_csv(Path("classes.csv"), name=["film", "plot"], description=["On the screen", ""])
    tiny.write_csv(Path("train.csv"), a=["private"], b=["it"], c=["is"], label=["film"])
    server.reply = lambda text: '{"label": "rest"}'
    columns = {"text_column": ["a", "b"], "pair_column": "c"}
    run = suggest(**columns, labels=None, classes="classes.csv", other="rest", train="train.csv")
    assert "cut to 12,000 characters: 1" in run.err
    assert "model-labelled: 1 of 1 (rest 1)\nclasses without a label: film, plot;" in run.err
    assert server.texts == [f"First text:\nfilm\n{'x' * 12_000}\n\nSecond text:\nplot"]
    assert "private" not in json.dumps(server.requests)
    request = server.requests[-1]
    assert '- "film": On the screen\n- "plot"\n- "rest": for' in request["messages"][0]["content"]
    schema = request["response_format"]["json_schema"]["schema"]
    assert schema["properties"] == {"label": {"type": "string", "enum": ["film", "plot", "rest"]}}
    assert (request["model"], request["temperature"], sheet()[0]["label"]) == ("big", 0, "rest")


def test_a_saved_classifier_sends_the_same_question_as_the_flags_that_made_it(cli, suggest, server):
    task = {"labels": "0=film|fun,1=plot", "template": "{text} It is about {label}."}
    server.reply = lambda text: '{"label": "1"}'
    cli("classify", input="in.csv", **task, model=MODEL, save="saved")
    suggest(**task)
    instruction = server.requests[-1]["messages"][0]["content"]
    assert '- "0" (film, fun)' in instruction
    assert task["template"] in instruction
    assert "from an earlier run: 8" in suggest(labels=None, classifier="saved").err


@pytest.mark.parametrize(
    ("names", "other", "cells"),
    [
        ("film,plot", None, ["film;plot", "none"]),
        ("film,plot", "rest", ["film;plot", "rest"]),
        ("film;fun,plot", None, ['["film;fun", "plot"]', "[]"]),
    ],
)
def test_several_classes_a_text(cli, suggest, server, names, other, cells):
    both = names.split(",")
    server.reply = lambda text: json.dumps({"labels": [*both[::-1], "plot"] * ("film" in text)})
    task = {"labels": names} | ({"other": other} if other else {})
    suggest("--multi_label", **task)
    assert labels() == {text: cells["film" not in text] for text in TEXTS}
    schema = server.requests[-1]["response_format"]["json_schema"]["schema"]
    assert schema["properties"]["labels"]["items"]["enum"] == both
    task |= {"input": "in.csv", "train": "out.csv", "model": MODEL, "save": "saved"}
    cli("classify", "--multi_label", **task)
    assert labels_of_saved() == dict.fromkeys(cells, 4)


@pytest.mark.parametrize(
    ("reply", "one", "several"),
    [
        ('{"label": "b", "labels": ["b", "a"]}', [1], [0, 1]),
        ('<think>a, or "b"?</think>\n```json\n{"label": "A", "labels": []}\n```', [0], [2]),
        (" b\n", [1], [1]),
        ('{"label": ["a"], "labels": ["a", "z"]}', None, None),
        ('{"label": 0, "labels": ["a", "rest"]}', None, None),
        ('{"label": "a', None, None),
        ("a or b", None, None),
        ("{}", None, None),
        ("", None, None),
    ],
)
def test_reading_a_reply(reply, one, several):
    prompts = Prompts.of(classes := ("a", "b", "rest"))
    read = [
        Labelling(prompts, Shape(classes, 2, m), pairs=False).read(reply) for m in (False, True)
    ]
    assert read == [one, several]


def test_an_answer_outside_the_classes_is_blank_counted_and_not_bought_again(suggest, server):
    server.reply = except_for(bad='{"label": "music"}', dull=None)
    for _ in range(2):
        assert "answers outside the classes, left blank: 4" in suggest().err
    cells = {row["text"]: (row["label"], row["labelled_by"]) for row in sheet()}
    assert cells == {t: ("", "") if t[5:] in ("bad", "dull") else (t[:4], "big") for t in TEXTS}
    assert sorted(server.texts) == sorted(TEXTS)


def test_a_rate_limit_is_waited_out(suggest, server):
    limits = [refusal(429)] * 7
    server.reply = lambda text: limits.pop() if limits and text in TEXTS else first_word(text)
    assert "limits the rate of calls; waiting" in suggest(llm_parallel=1).err
    assert labels() == RIGHT


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (refusal(429, "slow down"), "status 429: slow down."),
        (refusal(400, "no credit left"), "status 400: no credit left."),
        (refusal(401), "needs a key"),
        (HANG_UP, "Cannot reach"),
    ],
)
def test_a_server_that_fails_halfway_costs_no_answer(suggest, server, fault, message):
    server.reply = lambda text: fault if len(server.texts) > 3 else first_word(text)
    run = suggest(llm_parallel=1)
    assert (run.status, Path("out.csv").exists()) == (2, False)
    assert message in run.err
    assert "Answers kept: 3. Running it again asks only for the rest." in run.err
    assert len(set(server.texts)) == 4
    paid, server.reply, server.requests = server.texts[:3], first_word, []
    assert "sending 5 texts" in suggest().err
    assert (sorted(paid + server.texts), labels()) == (sorted(TEXTS), RIGHT)


@pytest.mark.parametrize("fault", ["too long", "crash", "slow", "out of tokens"])
def test_a_text_that_fails_stops_no_other_and_is_asked_again(suggest, server, fault):
    def reply(text):
        if text != "film bad":
            return first_word(text)
        if fault == "slow":
            server.released.wait()
        if fault == "out of tokens":
            return 200, {"choices": [{"message": {"content": None}, "finish_reason": "length"}]}, {}
        return refusal(500 if fault == "crash" else 400, fault)

    server.reply = reply
    cache = "--nocache" if fault == "too long" else "--cache"
    run = suggest(cache, llm_timeout=1 if fault == "slow" else None)
    assert "texts that the server failed on, left blank: 1." in run.err
    assert ("did not answer in 1 s. Raise --llm_timeout" if fault == "slow" else fault) in run.err
    assert labels() == RIGHT | {"film bad": ""}
    server.reply, server.requests = first_word, []
    suggest(cache)
    assert (server.texts, labels()) == (["film bad"], RIGHT)


def test_an_answer_that_is_under_way_at_a_failure_is_kept(suggest, server):
    all_asked = threading.Barrier(8)

    def reply(text):
        if text != TRIAL and server.texts.count(text) == 1:
            all_asked.wait()
            server.released.wait(0.5 * (text != "film bad"))
        return refusal(429, code="insufficient_quota") if text == "film bad" else first_word(text)

    server.reply = reply
    assert "Answers kept: 7." in suggest(llm_parallel=8).err


def test_many_texts_without_a_response_stop_the_job(suggest, server):
    server.reply = lambda text: first_word(text) if text in (TRIAL, "film bad") else HANG_UP
    run = suggest(llm_parallel=8)
    assert (run.status, "Answers kept: 1." in run.err) == (2, True)


def test_no_answer_at_all_is_an_error(suggest, server):
    server.reply = lambda text: first_word(text) if text == TRIAL else refusal(400, "too long")
    run = suggest()
    assert (run.status, "too long" in run.err, Path("out.csv").exists()) == (2, True, False)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_costs_no_answer(suggest, server, flags, number):
    stuck = threading.Event()

    def reply(text):
        if len(server.texts) > 3:
            stuck.set()
            server.released.wait()
        return first_word(text)

    server.reply = reply
    # A job in the background hands down a Ctrl-C that is ignored.
    program = (
        "import signal, sys; signal.signal(signal.SIGINT, signal.default_int_handler); "
        "from promptjax.cli.main import main; sys.exit(main())"
    )
    words = [f"--{name}={value}" for name, value in flags.items()]
    job = processes.start(["-c", program, "suggest", *words, "--llm_parallel=1"], cwd=".")
    while not stuck.wait(0.1):
        assert job[0].poll() is None, job[0].stderr.read()
    job[0].send_signal(number)
    [(status, _, err)] = processes.finish(job)
    assert (status, "Answers kept: 3." in err) in [(130, True), (-signal.SIGKILL, False)]
    paid, server.reply, server.requests = server.texts[:3], first_word, []
    suggest()
    assert (sorted(paid + server.texts), labels()) == (sorted(TEXTS), RIGHT)


def test_kept_answers_serve_only_the_same_question_and_model(suggest, server):
    suggest(count=3)
    assert "sending 5 texts" in suggest(output=None).err
    assert "sending 8 texts" in suggest(labels="film=fun,plot").err
    server.name = "another.gguf"
    err = suggest().err
    assert "sending 8 texts" in err
    assert "warning: the server answers as another.gguf, not big." in err


def test_without_the_cache_answers_last_only_until_the_sheet_is_written(suggest, server):
    server.reply = lambda text: refusal(403) if len(server.texts) > 3 else first_word(text)
    suggest("--nocache", llm_parallel=1)
    server.reply = first_word
    assert "sending 5 texts" in suggest("--nocache").err
    assert not list(Path(os.environ["PROMPTJAX_CACHE"], "answers").iterdir())


def test_a_model_that_takes_no_temperature(suggest, server):
    fault = refusal(400, "Unsupported value: 'temperature'")
    server.reply = lambda text: fault if "temperature" in server.requests[-1] else first_word(text)
    suggest()
    assert labels() == RIGHT


@pytest.mark.parametrize(
    ("words", "changes", "message"),
    [
        ([], {"llm": None}, "--llm_model needs --llm"),
        ([], {"llm_model": None}, "--llm needs --llm_model"),
        ([], {"llm": ""}, "--llm must be the http or https address"),
        ([], {"llm": "localhost/v1"}, "--llm must be the http or https address"),
        ([], {"llm": "http://127.0.0.1:port"}, "--llm must be the http or https address"),
        (["--audit"], {}, "--audit cannot go with --llm"),
        ([], {"output": "absent/out.csv"}, "Cannot write absent/out.csv"),
        ([], {"output": "out.txt"}, "cannot be .txt"),
    ],
)
def test_a_mistake_is_found_before_any_call(refused, server, words, changes, message):
    assert message in refused(*words, **changes)
    assert not server.headers


def test_a_wrong_server_is_found_before_a_model_loads(refused, server):
    with socket.socket() as unserved:
        unserved.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unserved.getsockname()[1]}/v1"
        assert f"Cannot reach {url}" in refused(llm=url)
        unserved.listen()
        assert f"{url} did not answer in 1 s" in refused(llm=url, llm_timeout=1)
    assert "usually ends in /v1" in refused(llm=server.url.removesuffix("/v1"))
    for reply, model, message in [
        (refusal(404), "bug", "It offers big. Did you mean 'big'?"),
        (refusal(400), "big", "can answer by a JSON schema"),
        (refusal(429, "pay", code="insufficient_quota"), "big", "status 429: pay."),
        ((200, "<p>Welcome\x1b[2J</p>", {}), "big", "It said: <p>Welcome [2J</p>"),
    ]:
        server.reply = lambda text, reply=reply: reply
        err = refused(llm_model=model)
        assert (message in err, "waiting" in err) == (True, False), err
    assert not server.texts


def test_what_this_machine_lacks_is_found_before_a_text_is_sent(refused, server, monkeypatch):
    Path(os.environ["PROMPTJAX_CACHE"], "answers").touch()
    assert "Cannot keep the server's answers" in refused()
    monkeypatch.setitem(sys.modules, "openai", None)
    assert "promptjax with the extra llm" in refused()
    assert not server.texts


def test_the_environment_turns_nothing_on(suggest, server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("PROMPTJAX_LLM_KEY", SECRET)
    monkeypatch.setitem(sys.modules, "openai", None)
    suggest(llm=None, llm_model=None)
    assert (list(sheet()[0]), server.headers) == (["text", "label", "picked"], [])


def test_texts_go_to_no_other_server(suggest, server, monkeypatch):
    with Mock(first_word) as other:
        for name in ("http_proxy", "ALL_PROXY", "OPENAI_BASE_URL"):
            monkeypatch.setenv(name, other.url.removesuffix("/v1"))
        moved = refusal(307, headers={"location": f"{other.url}/chat/completions"})
        server.reply = lambda text: first_word(text) if text == TRIAL else moved
        assert f"redirects to {other.url}" in suggest().err
        assert not other.headers


@pytest.mark.parametrize("own", [None, "own-key"])
def test_what_is_meant_for_openai_goes_to_no_other_server(suggest, server, monkeypatch, own):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", SECRET)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"authorization: {SECRET}\nX-Key: {SECRET}")
    monkeypatch.setenv("PROMPTJAX_LLM_KEY", f"{own or ''}\n")
    assert suggest().status == 0
    assert SECRET not in "".join(map(str, server.headers))
    assert {each["authorization"] for each in server.headers} == {own and f"Bearer {own}"}


def test_which_addresses_are_this_machine():
    hosts = ["localhost", "127.0.0.2", "[::1]", "0.0.0.0", "192.0.2.1", "localhost.example"]
    local = [chat_server.is_local(f"http://{host}:8000/v1") for host in hosts]
    assert local == [True] * 4 + [False] * 2


def test_which_key_an_address_gets(monkeypatch):
    """It only reads the addresses."""
    openai = "https://api.openai.com/v1"
    assert chat_server.key_variable(openai) == "OPENAI_API_KEY"
    for other in (openai.replace("https", "http"), openai.replace(".com", ".com.invalid")):
        assert chat_server.key_variable(other) == "PROMPTJAX_LLM_KEY"
    monkeypatch.setenv("PROMPTJAX_LLM_KEY", SECRET)
    assert chat_server.key_variable(openai) == "PROMPTJAX_LLM_KEY"


def test_the_key_is_never_printed_or_stored(cli, suggest, server, flags, monkeypatch):
    monkeypatch.setenv("PROMPTJAX_LLM_KEY", SECRET)
    echo, runs = f"bad key '{SECRET}', {SECRET[:12]}... or sk-***{SECRET[-4:]}", []
    for reply in (refusal(401, echo), refusal(403, echo), (200, echo, {})):
        server.reply = lambda text, reply=reply: reply
        runs.append(suggest())
    for url in (server.url.replace("//", f"//me:{SECRET}@"), f"{server.url}?key={SECRET}", SECRET):
        runs.append(suggest(llm=url))
        words = [f"--{name}={value}" for name, value in (flags | {"llm": url}).items()]
        runs.append(cli("launch", "slurm", "--dry_run", "--", "suggest", *words))
    server.reply = except_for(bad=echo, dull=refusal(400, echo))
    runs.append(suggest())
    monkeypatch.setenv("PROMPTJAX_LLM_KEY", f"{SECRET}\né")
    runs.append(suggest())
    assert [run.status for run in runs] == [2] * 9 + [0, 2]
    assert "refuses the key in PROMPTJAX_LLM_KEY" in runs[0].err
    files = [*Path().rglob("*"), *Path(os.environ["PROMPTJAX_CACHE"]).rglob("*")]
    seen = str(runs).encode() + b"".join(file.read_bytes() for file in files if file.is_file())
    assert SECRET[3:11].encode() not in seen
    assert SECRET[-4:] not in str(runs)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_in_python_the_labels_suit_a_refit(server, capsys):
    classifier = PromptClassifier({0: "film", 1: "plot"}, model=MODEL).fit(TEXTS)
    server.reply = lambda text: json.dumps(
        {"label": "?" if "bad" in text else str(+("plot" in text))}
    )
    texts = ["", *TEXTS, TEXTS[0]]
    with pytest.warns(UserWarning, match="outside the classes, left blank: 2"):
        positions, given = classifier.suggest(texts, 8, llm=server.url, llm_model="big")
    assert f"sending 8 texts to big at {server.url}" in capsys.readouterr().err
    assert positions.tolist() == classifier.suggest(texts, 8).tolist()
    assert given.tolist() == [None, 0, None, 0, 0, 1, None, 1, 1, None]
    assert "from 0 labels to 6" in classifier.refit(texts, given).summary_
    with pytest.raises(PromptjaxError, match="`audit` cannot go with `llm`"):
        classifier.suggest(texts, 8, audit=True, llm=server.url, llm_model="big")


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("first", "expected"), [([["film"], ["plot"]], ["plot"]), ([[1, 0], [0, 1]], [0, 1])]
)
def test_in_python_several_classes_take_the_form_of_predictions(server, first, expected):
    classifier = PromptClassifier(["film", "plot"], model=MODEL, multi_label=True)
    classifier.fit(TEXTS, [*first, *[None] * 6])
    server.reply = lambda text: '{"labels": ["plot"]}'
    _, given = classifier.suggest(TEXTS, 8, llm=server.url, llm_model="big")
    assert given.tolist() == [None, None, *[expected] * 6]
    assert "from 2 labels to 8" in classifier.refit(TEXTS, given).summary_


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_in_python_a_loaded_classifier_of_pairs_whose_labels_named_the_classes(server):
    pairs = [(text, "fun") for text in TEXTS[:3]]
    PromptClassifier(model=MODEL).fit(pairs, ["same", "different", None]).save("saved")
    server.reply = lambda text: '{"label": "same"}'
    _, given = PromptClassifier.load("saved").suggest(pairs, 3, llm=server.url, llm_model="big")
    assert given.tolist() == [None, None, "same"]
    assert server.texts == ["First text:\nfilm dull\n\nSecond text:\nfun"]


@pytest.mark.skipif(not shutil.which("llama-server"), reason="llama-server is not on the PATH")
def test_a_real_server_keeps_a_random_model_to_the_classes(suggest, tmp_path_factory, monkeypatch):
    """The model writes noise, so only the schema can make it name a class."""
    tiny.write_csv(Path("in.csv"), text=[*TEXTS[:3], "fun " * 2000])
    classes = ['film "noir"', "情节", "plot"]
    folder = tmp_path_factory.mktemp("llama")
    with llama_server(folder, "--api-key", SECRET, "--alias", "big") as url:
        task = {"llm": url, "labels": ",".join(classes)}
        assert "needs a key" in suggest(**task).err
        monkeypatch.setenv("PROMPTJAX_LLM_KEY", SECRET)
        run = suggest(**task)
        assert "model-labelled: 3 of 4" in run.err
        assert "exceeds the available context size" in run.err
        assert {labels()[text] for text in TEXTS[:3]} <= set(classes)
        assert "model-labelled: 3 of 4" in suggest("--multi_label", **task).err
        assert all(set(json.loads(labels()[text])) <= set(classes) for text in TEXTS[:3])
    assert "Cannot reach" in suggest(**task).err


def test_a_run_without_a_model_does_not_write_over_a_models_labels(suggest):
    assert suggest().status == 0
    run = suggest(count=2, llm=None, llm_model=None)
    assert (run.status, labels()) == (2, RIGHT)
    assert "out.csv holds labels" in run.err

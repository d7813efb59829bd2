"""A model behind a server that speaks OpenAI's chat protocol.

Texts go only to the address that is given. No error of the client library is passed on as it is,
since one may quote the key.
"""

import contextlib
import ipaddress
import os
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any
from urllib.parse import urlsplit

from promptjax.core.wording import listed
from promptjax.errors import PromptjaxError, did_you_mean

KEY = "PROMPTJAX_LLM_KEY"
TIMEOUT = 300
_EXAMPLE = "`llm=http://localhost:11434/v1`"
# The seconds to connect, and to list the models. Neither waits for a model.
_QUICK = 10
# The library repeats a failed call twice within seconds, but rate limits are counted by the minute.
_PAUSES = (5, 15, 30, 60, 60, 60)
_LONGEST_QUOTE = 300


def address_of(url: str) -> str:
    """The base of the server's endpoints. No message quotes `url`, which may hold a secret."""
    try:
        parts = urlsplit(url.strip())
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or not re.fullmatch(r"[!-~]+", url.strip()):
        raise PromptjaxError(f"`llm` must be the http or https address of a server: {_EXAMPLE}.")
    if set(url) & set("@?#"):
        raise PromptjaxError(
            "`llm` takes no user name, password or query, since a command is kept in histories "
            f"and logs. Put the key into the environment variable {KEY}."
        )
    return parts.geturl().rstrip("/").removesuffix("/chat/completions")


def key_variable(address: str) -> str:
    """The variable that holds the key for a server. OpenAI's own key goes to OpenAI alone."""
    parts = urlsplit(address)
    is_openai = parts.scheme == "https" and f".{parts.hostname}".endswith(".api.openai.com")
    return "OPENAI_API_KEY" if is_openai and not os.environ.get(KEY, "").strip() else KEY


def is_local(address: str) -> bool:
    host = urlsplit(address).hostname or ""
    with contextlib.suppress(ValueError):
        ip = ipaddress.ip_address(host)
        return ip.is_loopback or ip.is_unspecified  # Servers print 0.0.0.0 as their address.
    return host == "localhost"


class ServerError(PromptjaxError):
    """A call has failed. `status` is that of the server's answer, if there was one."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class ChatServer:
    """Making one sends nothing. Call `check` first; `ask` may then run in several threads.

    Attributes:
      answers_as: The server's own name for the model, which `check` finds out.
      stopping: Once it is set, no call waits for a rate limit.
    """

    def __init__(
        self, url: str, model: str, *, timeout: float, report: Callable[[str], object]
    ) -> None:
        self.address, self.model, self.answers_as = address_of(url), model, model
        self.stopping, self._report, self._timeout = threading.Event(), report, timeout
        self._variable, self._has_waited = key_variable(self.address), False
        self._key = os.environ.get(self._variable, "").strip()
        if not re.fullmatch(r"[!-~]*", self._key):
            raise PromptjaxError(f"{self._variable} holds a space or a character that no key has.")
        try:
            import openai
        except ImportError:
            raise PromptjaxError(
                "`llm` needs the package openai; install it, or promptjax with the extra llm."
            ) from None
        self._openai = openai
        try:
            self._client = openai.OpenAI(
                base_url=self.address,
                api_key=self._key or "none",
                timeout=openai.Timeout(timeout, connect=min(timeout, _QUICK)),
                # A redirect, or a proxy for a local server, would take the texts somewhere else.
                http_client=openai.DefaultHttpxClient(
                    follow_redirects=False, trust_env=not is_local(self.address)
                ),
            )
        except Exception as error:  # The address, a proxy and certificates each have their types.
            raise PromptjaxError(f"Cannot use {self.address}: {self._quoted(error)}.") from None
        # The library makes headers of the environment's OPENAI_ settings, whatever the server.
        kept = ("accept", "content-type", "user-agent", "authorization")
        ambient = () if self._variable != KEY else self._client.default_headers
        self._headers: dict[str, Any] = {n: openai.omit for n in ambient if n.lower() not in kept}
        self._headers["Authorization"] = f"Bearer {self._key}" if self._key else openai.omit
        self._settings: dict[str, Any] = {"temperature": 0}

    def close(self) -> None:
        self._client.close()

    def check(self, instruction: str, message: str, schema: Mapping[str, Any]) -> str:
        """Tries the address, the key, the model and the `schema`, with one `ask`."""
        models = self._models()
        try:
            try:
                reply, name = self._complete(instruction, message, schema)
            except ServerError as error:  # Some models that reason take no temperature.
                if error.status != 400 or "temperature" not in str(error):
                    raise
                self._settings = {}
                reply, name = self._complete(instruction, message, schema)
        except ServerError as error:
            if error.status in (400, 404) and models and self.model not in models:
                hint = f"It offers {listed(models)}.{did_you_mean(self.model, models)}"
            elif error.status in (404, 405) and not models:
                hint = "Check `llm_model`, and `llm`, which usually ends in /v1."
            elif error.status in (400, 422):
                hint = "`llm_model` must name a chat model that can answer by a JSON schema."
            else:
                raise
            raise ServerError(f"{error} {hint}", error.status) from None
        self.answers_as = name or self.model
        # llama.cpp has one model, which answers to any name.
        if self.model not in models and self.model.lower() not in self.answers_as.lower():
            self._report(f"warning: the server answers as {self.answers_as}, not {self.model}.")
        return reply

    def ask(self, instruction: str, message: str, schema: Mapping[str, Any]) -> str:
        """The model's reply, which the server is told to keep to a JSON `schema`."""
        return self._complete(instruction, message, schema)[0]

    def _models(self) -> list[str]:
        """The names that it lists. Not every server does, but any that is there says so at once."""
        try:
            with self._own_errors(seconds := min(self._timeout, _QUICK)):
                client = self._client.with_options(timeout=seconds, max_retries=0)
                answer = client.models.with_raw_response.list(extra_headers=self._headers)
        except ServerError as error:
            if error.status is None:
                raise
            return []
        with contextlib.suppress(ValueError, LookupError, TypeError):
            return [self._quoted(each["id"]) for each in answer.http_response.json()["data"]]
        return []

    def _complete(
        self, instruction: str, message: str, schema: Mapping[str, Any]
    ) -> tuple[str, str]:
        """The reply, and the name under which the model gave it."""
        form = {"name": "answer", "strict": True, "schema": schema}
        request: dict[str, Any] = self._settings | {
            "model": self.model,
            "messages": [
                {"role": "system", "content": instruction},
                {"role": "user", "content": message},
            ],
            "response_format": {"type": "json_schema", "json_schema": form},
        }
        with self._own_errors(self._timeout):
            response = self._post(request)
        try:
            choice = (body := response.json())["choices"][0]
            reply, name = choice["message"].get("content"), body.get("model") or ""
        except (ValueError, LookupError, TypeError, AttributeError):
            raise ServerError(
                f"What {self.address} answers is no chat completion. Check `llm`, which usually "
                f"ends in /v1. It said: {self._quoted(response.text)}"
            ) from None
        if choice.get("finish_reason") == "length":
            message = f"{self.model} ran out of tokens. Allow it more on the server."
            raise ServerError(message, response.status_code)
        shown = name if name == self.model else self._quoted(name)
        return reply if isinstance(reply, str) else "", shown

    def _post(self, request: Mapping[str, Any]) -> Any:
        create, pauses = self._client.chat.completions.with_raw_response.create, list(_PAUSES)
        while True:
            try:
                return create(**request, extra_headers=self._headers).http_response
            except self._openai.RateLimitError as error:
                if not pauses or error.code == "insufficient_quota":  # Waiting buys no credit.
                    raise
                if not self._has_waited:
                    self._has_waited = True
                    self._report("the server limits the rate of calls; waiting")
                if self.stopping.wait(pauses.pop(0)):
                    raise

    @contextlib.contextmanager
    def _own_errors(self, seconds: float) -> Iterator[None]:
        openai, address = self._openai, self.address
        try:
            yield
        except openai.APITimeoutError:
            remedy = " Raise `llm_timeout`, or lower `llm_parallel`." * (seconds == self._timeout)
            raise ServerError(f"{address} did not answer in {seconds:g} s.{remedy}") from None
        except openai.APIConnectionError as error:
            raise ServerError(
                f"Cannot reach {address}: {self._quoted(error.__cause__ or error)}. Check that the "
                "server is running, and that `llm` is its address."
            ) from None
        except openai.APIStatusError as error:
            raise ServerError(self._refusal(error), error.status_code) from None

    def _refusal(self, error: Any) -> str:
        status, address, variable = error.status_code, self.address, self._variable
        if status == 401 and self._key:
            return f"{address} refuses the key in {variable}."
        if status == 401:
            unused = variable == KEY and "OPENAI_API_KEY" in os.environ
            aside = " OPENAI_API_KEY is sent only to OpenAI." * unused
            return f"{address} needs a key. Put it into the environment variable {variable}.{aside}"
        if 300 <= status < 400:
            target = self._quoted(error.response.headers.get("location", "").partition("?")[0])
            return f"{address} redirects to {target}. If the texts may go there, give it as `llm`."
        said = error.body.get("message", error.body) if isinstance(error.body, dict) else error.body
        return f"{address} answered with status {status}: {self._quoted(said or 'no reason')}."

    def _quoted(self, said: object) -> str:
        """A server's words in one short line, without any that holds the key or a part of it."""
        size = min(len(self._key), 8)
        pieces = {self._key[i : i + size] for i in range(len(self._key) - size + 1)} - {""}
        words = "".join(c if c.isprintable() else " " for c in str(said)[:5000]).split()
        shown = ("[key]" if "***" in w or any(p in w for p in pieces) else w for w in words)
        return " ".join(shown)[:_LONGEST_QUOTE].rstrip(".")

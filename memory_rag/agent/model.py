"""Calls to one chat model, and what they teach about it: its window, its tokenizer and its quirks."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from memory_rag.agent.effects import END, Emit, Read, Send, Steps, T
from memory_rag.agent.reply import Tally
from memory_rag.answer.quotations import Warnings
from memory_rag.chat.meter import Meter
from memory_rag.chat.window import FitContextWindow, reserve
from memory_rag.chat.wire import to_openai
from memory_rag.errors import ContextWindowError, InputError, ModelError
from memory_rag.messages import MODEL_STATE, Message
from memory_rag.models import responses_api
from memory_rag.models.chat_assembly import Assembler, Completion
from memory_rag.models.chat_servers import (
    CAUTIOUS_WINDOW,
    Body,
    Quirks,
    is_overflow,
    known_window,
    listed_window,
    stated_window,
)
from memory_rag.models.openai_client import RefusalError, refusal

REQUEST_OVERHEAD = 5  # The template's opening of the reply.
_LISTING_SECONDS = 5.0
_CALIBRATES_FROM = 256
_LARGEST_DRIFT = 2.0
# How far an unknown tokenizer may count over ours: at first, and once the server has reported a count.
_DOUBT, _DOUBT_CALIBRATED = 1.25, 1.1
_SDK_ARGUMENTS: tuple[str, ...] = (
    "model",
    "messages",
    "stream",
    "stream_options",
    "tools",
    "tool_choice",
    "response_format",
)
_TOOL_OPTIONS = ("tool_choice", "parallel_tool_calls")


class ServerOverflowError(ContextWindowError):
    """The server, not our own count, found the request too large."""


@dataclass(frozen=True)
class Budget:
    window: int
    reserve: int
    room: int
    """What the messages and tools of a request may take, by our count."""
    margin: int
    """The part of `room` that only the current task may use, in case the server counts more than we do."""
    assumed: bool
    """Nobody gave the size of the window."""


class ChatModel:
    def __init__(
        self,
        name: str,
        *,
        options: Mapping[str, Any],
        context_length: int | None,
        meter: Meter,
        responses: bool = False,
    ) -> None:
        self.name = name
        self._options, self._meter = options, meter
        self._window = context_length or known_window(name)
        self._asked = self._window is not None
        self._token_ratio = 1.0  # The ratio of the server's token count to ours.
        self._doubt = 1.0 if meter.is_users or known_window(name) else _DOUBT
        self._hidden_opening = self._warned = False
        self._quirks = Quirks(responses=responses)

    def detect_window(self) -> Steps[None]:
        """Ask the server for the size of the window, if nothing else gives it."""
        if self._asked:
            return
        try:
            listing = yield Send(_list_models)
        except RefusalError:
            listing = None
        except (ModelError, InputError):
            return  # The request for the answer will explain; the next run asks again.
        entries = _plain(listing).get("data")
        if isinstance(entries, list):
            self._window = listed_window(self.name, [entry for entry in entries if isinstance(entry, Mapping)])
        self._asked = True

    def budget(self, fit: FitContextWindow) -> Budget:
        sizes = [size for size in (self._window, fit.max_tokens) if size is not None]
        window = min(sizes, default=CAUTIOUS_WINDOW)
        longest_reply = self._options.get("max_completion_tokens") or self._options.get("max_tokens")
        kept = longest_reply if fit.reserve_tokens is None and longest_reply else reserve(fit, window)
        room = int((window - kept) / self._token_ratio)
        safe = int((self._window or window) / self._token_ratio / self._doubt)
        return Budget(window, kept, room - REQUEST_OVERHEAD, margin=max(0, room - safe), assumed=not sizes)

    def complete(
        self, messages: Sequence[Message], tally: Tally, *, tool_tokens: int = 0, stream: bool = False, **fields: Any
    ) -> Steps[Completion]:
        """One answer. With `stream`, its text is emitted as it arrives. `fields` that are set join the request."""
        options = {
            key: value for key, value in self._options.items() if fields.get("tools") or key not in _TOOL_OPTIONS
        }
        body = options | {key: value for key, value in fields.items() if value}
        body |= {"model": self.name, "messages": [self._for_server(message) for message in messages]}
        body |= {"stream": True, "stream_options": {"include_usage": True}} if stream else {}
        completion = yield from self.mended(body, self._exchange)
        self._hidden_opening |= completion.hidden_opening
        if (ending := completion.finish_reason or "").startswith(responses_api.INCOMPLETE):
            tally.warnings.add(f"The model's server ended its response early ({ending:.100}).")
            completion = replace(completion, finish_reason=None)
        counted = self._meter.messages(list(messages)) + tool_tokens + REQUEST_OVERHEAD
        if completion.input_tokens and counted >= _CALIBRATES_FROM and not any(message.media for message in messages):
            self._token_ratio = min(max(completion.input_tokens / counted, 1.0), _LARGEST_DRIFT)
            self._doubt = min(self._doubt, _DOUBT_CALIBRATED)
        written = Message("assistant", completion.text, tool_calls=completion.tool_calls)
        tally.spend(completion.input_tokens or counted, completion.output_tokens or self._meter.message(written))
        return completion

    def mended(self, body: Body, exchange: Callable[[Body], Steps[T]], *, strictly: bool = False) -> Steps[T]:
        """Send a request, and retry it in another form for as long as the server's error says what to change."""
        while True:
            sent = self._quirks.mended(body)
            try:
                return (yield from exchange(sent))
            except RefusalError as error:
                if is_overflow(error):
                    self._window = stated_window(error) or self._window
                    raise ServerOverflowError(f"{error} Give its true size as context_length=.") from None
                if not self._quirks.learn(error, sent, strictly=strictly):
                    raise

    def warn_if_assumed(self, budget: Budget, warnings: Warnings) -> None:
        if budget.assumed and self._asked and not self._warned:
            self._warned = True
            warnings.add(
                f"The context window of {self.name} is not known, so a cautious {budget.window:,} tokens are assumed. "
                "Give its size as context_length= (--context-length)."
            )

    def _for_server(self, message: Message) -> Body:
        """A message with the reasoning and signatures that this model gave with its tool calls."""
        data, state = to_openai(message), message.metadata.get(MODEL_STATE)
        if not (message.tool_calls and isinstance(state, dict) and state.get("model") == self.name):
            return data
        calls = [call | state.get("calls", {}).get(call["id"], {}) for call in data["tool_calls"]]
        return dict(state.get("fields", {})) | data | {"tool_calls": calls}

    def _exchange(self, body: Body) -> Steps[Completion]:
        assembler = Assembler(hidden_opening=self._hidden_opening)
        response, via_responses = (yield request(body)), responses_api.VIA in body
        if "stream" not in body:
            _take(assembler, response, responses_api.completion if via_responses else dict)
        else:
            from_event = partial(responses_api.chunk, set())
            while (chunk := (yield Read())) is not END:
                if text := _take(assembler, chunk, from_event if via_responses else dict):
                    yield Emit(text)
            if text := assembler.rest():
                yield Emit(text)
        if not assembler.has_choices:
            raise ModelError("The server's answer is not a chat completion. Check the URL, which usually ends in /v1.")
        return assembler.completion()


def request(body: Body) -> Send:
    return Send(partial(_create, body), stream=bool(body.get("stream")))


def _create(body: Body, client: Any) -> Any:
    # The other options go only into the body: as arguments, a client's could set headers or a query.
    api, arguments = client.chat.completions, _SDK_ARGUMENTS
    if responses_api.VIA in body:
        api, arguments, body = client.responses, ("model", "input", "stream"), responses_api.request(body)
    known = {key: value for key, value in body.items() if key in arguments}
    others = {key: value for key, value in body.items() if key not in arguments}
    response = api.create(**known, extra_body=others or None)
    return _checked_later(response, client) if hasattr(response, "__await__") else _checked(response, client)


def _checked(response: Any, client: Any) -> Any:
    """Some gateways report an error in the body of a 200."""
    if (error := getattr(response, "error", None)) and not getattr(response, "choices", None):
        raise refusal(client, error)
    return response


async def _checked_later(response: Any, client: Any) -> Any:
    return _checked(await response, client)


def _list_models(client: Any) -> Any:
    return client.get("/models", cast_to=object, options={"timeout": _LISTING_SECONDS, "max_retries": 0})


def _take(assembler: Assembler, response: object, as_chunk: Callable[[Mapping[str, Any]], Body]) -> str:
    try:
        return assembler.add(as_chunk(_plain(response)))
    except (AttributeError, KeyError, TypeError):
        raise ModelError("The server's answer is not in the form of a chat completion.") from None


def _plain(response: Any) -> Mapping[str, Any]:
    data = response.to_dict(warnings=False) if hasattr(response, "to_dict") else response
    return data if isinstance(data, Mapping) else {}

"""A client's chat completion request. Only listed fields are passed on, so none can name a URL to fetch."""

import json
from collections.abc import Collection
from typing import Annotated, Any, Literal

from openai.types.chat.completion_create_params import CompletionCreateParamsBase
from pydantic import BaseModel, ConfigDict, Field

from memory_rag.checks import storable
from memory_rag.errors import InputError

# Gateways take options such as api_base from the body, which would let a client choose the server behind us.
_PASSED_ON = frozenset(CompletionCreateParamsBase.__annotations__) | {
    "chat_template_kwargs",
    "min_p",
    "reasoning",
    "repeat_penalty",
    "repetition_penalty",
    "top_k",
    "typical_p",
}
# Clients send whole responses back as history, including fields that are not valid input.
_MESSAGE_FIELDS = frozenset(
    """
    role content name refusal tool_calls tool_call_id function_call cache_control reasoning reasoning_content
    reasoning_details extra_content
    """.split()  # noqa: SIM905
)

Inline = Annotated[str, Field(pattern="^data:", description="A data: URL. Other URLs are refused.")]


class _Closed(BaseModel):
    model_config = ConfigDict(extra="forbid")


class _Open(BaseModel):
    model_config = ConfigDict(extra="allow")


class Image(_Closed):
    url: Inline
    detail: str | None = None


class File(_Closed):
    file_data: Inline
    filename: str | None = None


class Audio(_Closed):
    data: str = Field(pattern="^[A-Za-z0-9+/=]*$")
    format: str


class Part(_Closed):
    type: Literal["text", "refusal", "image_url", "input_audio", "file"]
    text: str | None = None
    refusal: str | None = None
    image_url: Image | None = None
    input_audio: Audio | None = None
    file: File | None = None
    cache_control: dict[str, Any] | None = None
    prompt_cache_breakpoint: dict[str, Any] | None = None


class ClientMessage(_Open):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: list[Part] | str | None = None

    @property
    def text(self) -> str:
        parts = [part.text for part in self.content] if isinstance(self.content, list) else [self.content]
        return storable("\n".join(filter(None, parts)))


class ClientTool(_Open):
    type: Literal["function", "custom"]


class OpenAIRequest(BaseModel):
    """What chat completions and the Responses API both take."""

    model: str | None = Field(None, description="Any name: the server's own model answers.")
    stream: bool | None = None
    user: str | None = Field(None, description="Whom an admin acts for.")
    safety_identifier: str | None = Field(None, description="The same, where `user` is left out.")
    store: bool | None = Field(None, description="false reads the memory and adds nothing to it.")


class CompletionRequest(OpenAIRequest, _Open):
    """OpenAI's other options pass through as they are."""

    messages: list[ClientMessage] = Field(min_length=1, max_length=10_000)
    tools: list[ClientTool] | None = None
    max_tokens: int | None = None
    max_completion_tokens: int | None = None

    def check_options(self, also: Collection[str]) -> None:
        if unknown := (self.model_extra or {}).keys() - _PASSED_ON - {*also}:
            raise InputError(
                f"The option {min(unknown)!r:.80} is not passed on to the model. "
                "Leave it out, or start the server with --pass-option."
            )

    def passed_on(self) -> dict[str, Any]:
        """The body for the model's server, without what is meant for us."""
        try:
            body = self.model_dump(exclude_unset=True, exclude={"model", "stream", "user", "store"})
            body["messages"] = [{k: v for k, v in one.items() if k in _MESSAGE_FIELDS} for one in body["messages"]]
            copy: dict[str, Any] = json.loads(storable(json.dumps(body, ensure_ascii=False, allow_nan=False)))
        except (ValueError, RecursionError) as error:
            raise InputError(f"The request cannot be passed on as JSON: {error!s:.200}") from None
        return copy


class ListedModel(BaseModel):
    id: str
    object: Literal["model"] = "model"
    created: int = 0
    owned_by: str = "memory-rag"


class ModelList(BaseModel):
    object: Literal["list"] = "list"
    data: list[ListedModel]

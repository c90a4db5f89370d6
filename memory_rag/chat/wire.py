"""Messages in the form of OpenAI's chat completions."""

import base64
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from memory_rag.errors import InputError
from memory_rag.messages import Media, Message, message_to_json

_AUDIO_FORMATS = {"mpeg": "mp3", "x-wav": "wav", "wave": "wav", "x-flac": "flac"}


def to_openai(message: Message) -> dict[str, Any]:
    """One message for a request. Only a user's message can carry media; in others it is named in the text."""
    data: dict[str, Any] = {"role": message.role, "content": readable(message)}
    if message.role == "user" and message.media:
        data["content"] = [_part_to_openai(part) for part in message.content]
    if message.role != "tool" and (name := re.sub(r"[^A-Za-z0-9_-]+", "_", message.name or "").strip("_")):
        data["name"] = name[:64]
    if message.tool_calls:
        data["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in message.tool_calls
        ]
    if message.tool_call_id is not None:
        data["tool_call_id"] = message.tool_call_id
    return data


def from_openai(data: Mapping[str, Any]) -> dict[str, Any]:
    """The stored form of a message that is in OpenAI's form. What is already in the stored form passes through."""
    stored = {key: value for key, value in data.items() if value is not None}
    content = stored.get("content", "")
    if "content" not in data and "tool_calls" not in data:
        raise KeyError("content")
    stored["content"] = [_part_from_openai(part) for part in content] if isinstance(content, list) else content
    stored["tool_calls"] = [
        {"id": call["id"], "name": call["function"]["name"], "arguments": call["function"]["arguments"]}
        if "function" in call
        else call
        for call in stored.get("tool_calls", ())
    ]
    return stored | ({"role": "system"} if stored.get("role") == "developer" else {})


def readable(message: Message) -> str:
    """The content as text, with a short note in the place of each image, PDF or audio clip."""
    if not message.media:
        return message.text
    return "\n".join(
        part if isinstance(part, str) else f"[{part.media_type}: {part.filename or part.url or 'attached'}]"
        for part in message.content
    )


def as_line(message: Message) -> str:
    """The message as `speaker: text`, followed by its tool calls."""
    calls = [f"[calls {call.name}({call.arguments})]" for call in message.tool_calls]
    return f"{message.name or message.role}: " + " ".join(filter(None, [readable(message), *calls]))


def _part_to_openai(part: str | Media) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    encoded = base64.b64encode(part.data or b"").decode()
    url = part.url or f"data:{part.media_type};base64,{encoded}"
    kind, _, subtype = part.media_type.partition("/")
    if kind == "image":
        return {"type": "image_url", "image_url": {"url": url}}
    if kind != "audio":
        return {"type": "file", "file": {"filename": part.filename or "document.pdf", "file_data": url}}
    if part.url:
        return {"type": "audio_url", "audio_url": {"url": url}}
    return {"type": "input_audio", "input_audio": {"data": encoded, "format": _AUDIO_FORMATS.get(subtype, subtype)}}


def _part_from_openai(part: Any) -> Any:
    match part:
        case {"type": "text", "text": str(text)}:
            return text
        case {"type": "image_url", "image_url": {"url": str(url)}}:
            media = Media.from_url(url, media_type=None if url.startswith("data:") else "image/*")
        case {"type": "audio_url", "audio_url": {"url": str(url)}}:
            media = Media.from_url(url, media_type=None if url.startswith("data:") else "audio/*")
        case {"type": "input_audio", "input_audio": {"data": str(data), "format": str(subtype)}}:
            media = Media.from_url(f"data:audio/{'mpeg' if subtype == 'mp3' else subtype};base64,{data}")
        case {"type": "file", "file": {"file_data": str(url)}}:
            media = replace(Media.from_url(url, media_type="application/pdf"), filename=part["file"].get("filename"))
        case {"type": kind}:
            raise InputError(f"A content part of type {kind!r} is incomplete or not supported.")
        case _:
            return part
    return message_to_json(Message("user", media))["content"][0]

"""What texts and messages cost in tokens."""

import math
import re

from memory_rag.chat.wire import readable
from memory_rag.errors import InputError
from memory_rag.messages import MODEL_STATE, Media, Message
from memory_rag.text.tokens import TokenCounter, count_tokens

MESSAGE_OVERHEAD = 5  # The role and the special tokens that a chat template adds to a message.
_CALL_OVERHEAD = 10
_REMEMBERED = 50_000
_MOST_CHARS_IN_A_TOKEN = 64

# Servers count media tokens differently, and only report it afterwards. These estimates are high.
_IMAGE_TOKENS = 1600
_PAGE_TOKENS = 2000
_AUDIO_TOKENS_A_SECOND = 32
_UNSEEN_PAGES = 5
_UNSEEN_SECONDS = 60
_PDF_PAGE = re.compile(rb"/Type\s*/Page\b")


class Meter:
    """Counts tokens, and each distinct text only once."""

    def __init__(self, count: TokenCounter | None = None) -> None:
        if count is not None and not callable(count):
            raise InputError(f"token_counter must be a function from text to a number, not {type(count).__name__}.")
        self._count = count or count_tokens
        self.is_users = count is not None
        self._known: dict[tuple[int, int], int] = {}

    def text(self, text: str) -> int:
        key = (len(text), hash(text))  # Not the text itself, which would stay in memory after it is forgotten.
        tokens = self._known.get(key) if text else 0
        if tokens is None:
            if len(self._known) >= _REMEMBERED:
                self._known.clear()
            counted = self._count(text)
            if not hasattr(counted, "__ceil__"):
                raise InputError(f"token_counter must return a number, not {type(counted).__name__}.")
            tokens = self._known[key] = math.ceil(counted)
        return tokens

    def message(self, message: Message) -> int:
        tokens = MESSAGE_OVERHEAD + self.text(readable(message)) + self.text(message.tool_call_id or "")
        if message.role == "user":
            tokens += sum(_media_tokens(media) for media in message.media)
        for call in message.tool_calls:
            tokens += _CALL_OVERHEAD + self.text(call.id) + self.text(call.name) + self.text(call.arguments)
        return tokens + self.text(message.name or "") + self.text(str(message.metadata.get(MODEL_STATE, "")))

    def messages(self, messages: list[Message]) -> int:
        return sum(self.message(message) for message in messages)

    def head(self, text: str, limit: int) -> str:
        """A start of `text` that takes at most `limit` tokens."""
        text = text[: max(0, limit) * _MOST_CHARS_IN_A_TOKEN]
        while text and (tokens := self.text(text)) > limit:
            text = text[: len(text) * limit * 19 // (tokens * 20)]
        return text

    def cut(self, text: str, limit: int) -> str:
        """`text` within `limit` tokens: its start and its end, with a mark that says how much is missing."""
        keep, shortened = min(len(text), limit * _MOST_CHARS_IN_A_TOKEN), text
        while True:
            if keep < len(text):
                tail = text[len(text) - keep // 4 :]
                shortened = f"{text[: keep - len(tail)]}\n[... {len(text) - keep} characters cut ...]\n{tail}"
            if keep == 0 or (tokens := self.text(shortened)) <= limit:
                return shortened
            keep = keep * limit * 19 // (tokens * 20)


def _media_tokens(media: Media) -> int:
    data = media.data
    if media.media_type.startswith("image/"):
        return _IMAGE_TOKENS
    if media.media_type.startswith("audio/"):
        if data is None:
            return _UNSEEN_SECONDS * _AUDIO_TOKENS_A_SECOND
        wav_rate = int.from_bytes(data[28:32], "little") if data.startswith(b"RIFF") else 0
        return math.ceil(len(data) / max(wav_rate, 8000)) * _AUDIO_TOKENS_A_SECOND
    if data is None:
        return _UNSEEN_PAGES * _PAGE_TOKENS
    return (len(_PDF_PAGE.findall(data)) or math.ceil(len(data) / 50_000)) * _PAGE_TOKENS

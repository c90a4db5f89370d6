"""What a request to the Responses API only refers to: an earlier response, or single items of one."""

import re
import threading
import time
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from memory_rag.answer.citations import without_marks
from memory_rag.backend import Backend
from memory_rag.chat.conversation import Conversation, for_model, log_of
from memory_rag.chat.turns import turns_backwards
from memory_rag.errors import InputError, NotFoundError
from memory_rag.messages import Message

Json = dict[str, Any]

_MAX_TURNS_SEARCHED = 2_000
_RECENT_ITEMS = 2_000
_SECONDS = 12 * 3600  # The store keeps note of what was forgotten for longer than this.
_OUR_MESSAGE = re.compile(r"msg_[0-9a-f]{32}")
_GONE = "[This message is no longer available.]"


def history(chat: Conversation, response_id: str | None) -> list[Json]:
    """The stored turns that lead to a response. Each turn's question notes its response and the one before."""
    turns, wanted = [], response_id
    for turn in _turns(chat) if wanted else ():
        if (noted := turn[0].metadata).get("response") == wanted:
            turns.append(turn)
            if not (wanted := noted.get("previous_response")):
                break
    if response_id and not turns:
        raise NotFoundError(f"The response {response_id!r:.80} is not stored in this session. Send the whole input.")
    return [
        {"role": message.role, "content": without_marks(message.text)} for turn in reversed(turns) for message in turn
    ]


def message_id(response_id: str) -> str:
    return f"msg_{response_id.removeprefix('resp_')}"


class RecentItems:
    """The newest output items, for `item_reference`. Tool calls and the words beside them are never stored."""

    def __init__(self) -> None:
        self._items: OrderedDict[tuple[str | None, str], tuple[float, int, Json]] = OrderedDict()
        self._lock = threading.Lock()

    def keep(self, user: str | None, mark: int, items: Sequence[Json]) -> None:
        """`mark` is the transcript's, from before the model read anything."""
        with self._lock:
            self._items.update({(user, item["id"]): (time.time(), mark, item) for item in items})
            while len(self._items) > _RECENT_ITEMS:
                self._items.popitem(last=False)

    def resolved(self, items: Sequence[Json], backend: Backend, chat: Conversation) -> list[Json]:
        """The items, with each reference replaced by what it refers to."""
        wanted = {str(item.get("id")) for item in items if _is_reference(item)}
        with self._lock:
            recent = {name: kept for name in wanted if (kept := self._items.get((chat.user, name)))}
        # A message may repeat what has been forgotten since. Then only the store knows what is left of it.
        found = {
            name: item
            for name, (made, mark, item) in recent.items()
            if item["type"] != "message" or (time.time() - made < _SECONDS and not backend.has_forgotten_since(mark))
        }
        missing = wanted - found.keys()
        if unknown := [name for name in missing if not _OUR_MESSAGE.fullmatch(name)]:
            raise InputError(
                f'The item {min(unknown)!r:.80} is not kept here. Send whole items, as with "store": false.'
            )
        for turn in _turns(chat) if missing else ():
            if (name := message_id(str(turn[0].metadata.get("response")))) in missing and turn[-1].role == "assistant":
                found[name] = {"role": "assistant", "content": turn[-1].text}
                if not (missing := missing - {name}):
                    break
        gone = {"role": "assistant", "content": _GONE}
        return [found.get(str(item.get("id")), gone) if _is_reference(item) else item for item in items]


def _is_reference(item: Json) -> bool:
    return item.get("type") == "item_reference" or (not item.get("type") and item.keys() - {"type"} == {"id"})


def _turns(chat: Conversation) -> Iterator[list[Message]]:
    return islice(turns_backwards(log_of(for_model(chat)).backwards()), _MAX_TURNS_SEARCHED)

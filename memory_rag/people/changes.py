"""Finding what a user said later on the same matter as a statement, which may no longer be true."""

import functools

import numpy as np

from memory_rag.language.words import content_terms
from memory_rag.people import scoring
from memory_rag.people.discretion import Discretion
from memory_rag.store.indexes.arrays import Ints, Mask, distinct

_CANDIDATES = 192  # So many of the newest statements are looked at, and as many that most tell of a change.
_CHANGE = 0.3  # From this score a statement tells of a change.
_SAME_MATTER = 0.12  # Such a one follows another if the product of their scores for one matter is this high,
_RARE = 6  # or if they share a word that at most so many of the user's passages hold.
_ALIKE = 1.4  # Any statement follows one that it is this close to, where 1 is the closeness of related texts.
_SHORT = 200  # In a message of so many characters, the shared word may be in any sentence.
_STEPS = 3


class Changes:
    """The masks and `times` have a value for each of the user's statements."""

    def __init__(self, discretion: Discretion, usable: Mask, instructs: Mask, times: Ints) -> None:
        self._discretion, self._instructs, self._times, known = discretion, instructs, times, discretion.known
        change = np.clip(known.score("change"), 0, 1)
        among = np.flatnonzero(usable & ((known.score("lasting") >= scoring.LASTING) | (change >= _CHANGE)))
        self._later = distinct(*(among[np.argsort(by[among], kind="stable")[-_CANDIDATES:]] for by in (times, change)))
        self._change, self._vectors = change[self._later], known.vectors[self._later]
        self._matters = np.clip(known.matters[self._later], 0, 1) * (self._change >= _CHANGE)[:, None]
        self.after = functools.cache(self._after)
        self._by_word: dict[str, list[int]] = {}
        """The changes that hold each word, by their place in `_later`."""
        places = np.flatnonzero(self._change >= _CHANGE).tolist()
        for place, part in zip(places, discretion.said(*self._later[places].tolist()), strict=True):
            span = (0, _SHORT) if len(part.text) <= _SHORT else known.span[self._later[place]]
            for term in content_terms(part.text[slice(*span)]) - scoring.everyday_terms():
                self._by_word.setdefault(term, []).append(place)

    def _after(self, at: int) -> list[int]:
        """The statement that most seems to overtake this one, then the one that overtakes that, and so on."""
        discretion, known, chain = self._discretion, self._discretion.known, []
        assert discretion.catalog is not None
        for _ in range(_STEPS):
            alike = discretion.alike(self._vectors, known.vectors[at])
            matter = (self._matters * np.maximum(known.matters[at], 0)).max(axis=1, initial=0)
            same = np.maximum(matter / _SAME_MATTER, alike / _ALIKE)
            for term in discretion.terms(at)[0] & self._by_word.keys():
                if len(places := self._by_word[term]) < _RARE and discretion.catalog.frequency(term) <= _RARE:
                    same[places] = np.maximum(same[places], 1.5 + np.maximum(alike[places], 0))
            # Only an instruction takes an instruction back, so none brings biography to an impersonal request.
            follows = (self._times[self._later] > self._times[at]) & (
                self._instructs[self._later] >= self._instructs[at]
            )
            if not (strength := same * (0.3 + self._change) * (follows & (same >= 1))).any():
                break
            chain.append(at := int(self._later[strength.argmax()]))
        return chain

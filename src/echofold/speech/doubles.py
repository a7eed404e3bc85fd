"""Keeps the playback's words from also appearing as the local talker's, where echo is left."""

import itertools

from echofold.transcripts.words import Word

_TOGETHER_S = 0.6  # the echo's delay and both recognisers' timing errors stay within this
_COINCIDES_S = 0.15  # a single shared word must be this near: both may well say "the"


class Doubles:
    def __init__(self) -> None:
        self._own: list[Word] = []  # waiting for the playback's words of the same time
        self._played: list[Word] = []
        self._after_double = False

    def remove(self, words: list[Word], own_s: float, played_s: float) -> list[Word]:
        """The words that can be given now. Each talker's are complete up to their time."""
        played = [word for word in words if word.speaker == "other"]
        self._played += played
        self._own += [word for word in words if word.speaker == "self"]
        ready = list(itertools.takewhile(lambda w: w.end + _TOGETHER_S <= played_s, self._own))
        kept = []
        for word, following in zip(ready, [*self._own[1:], None], strict=False):
            gap_s = self._gap_s(word)
            in_a_run = self._after_double or self._gap_s(following) <= _TOGETHER_S
            self._after_double = gap_s <= (_TOGETHER_S if in_a_run else _COINCIDES_S)
            if not self._after_double:
                kept.append(word)
        del self._own[: len(ready)]
        oldest_s = min(own_s, self._own[0].start if self._own else own_s) - 2 * _TOGETHER_S
        self._played = [word for word in self._played if word.end >= oldest_s]
        return played + kept

    def _gap_s(self, word: Word | None) -> float:
        """To the nearest time that the playback said the same."""
        if word is None:
            return float("inf")
        near = (other for other in self._played if abs(other.end - word.end) <= _TOGETHER_S)
        same = (other for other in near if _bare(other) == _bare(word))
        return min((abs(other.end - word.end) for other in same), default=float("inf"))


def _bare(word: Word) -> str:
    return "".join(filter(str.isalnum, word.text)).casefold()

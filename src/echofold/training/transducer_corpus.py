"""The transcribed speech that a transducer learns from and is validated on."""

import random
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from echofold.errors import EchofoldError
from echofold.scenes.corpus import Talkers, decoded, read_corpus
from echofold.scenes.heads import RATE
from echofold.scenes.utterance import Utterance
from echofold.scores.spelling import plain_words

_HELD_OUT_SHARE, _LEAST_HELD_OUT, _MOST_HELD_OUT = 0.03, 4, 2000
_MEASURED = 500  # utterances whose length stands for that of the rest


@dataclass(frozen=True)
class Speech:
    training: Talkers
    validation: Talkers

    @classmethod
    def read(cls, sources: Sequence[Path], validation: Sequence[Path] = ()) -> "Speech":
        """Without a `validation` corpus, a few utterances are held out of training."""
        utterances = transcribed(sources)
        if validation:
            return cls(Talkers(utterances), Talkers(transcribed(validation)))
        if len(utterances) < 3 * _LEAST_HELD_OUT:
            raise EchofoldError(f"{len(utterances)} utterances are too few to train on")
        count = min(max(round(_HELD_OUT_SHARE * len(utterances)), _LEAST_HELD_OUT), _MOST_HELD_OUT)
        held = {n * (len(utterances) - 1) // (count - 1) for n in range(count)}
        kept = [utterance for n, utterance in enumerate(utterances) if n not in held]
        return cls(Talkers(kept), Talkers([utterances[n] for n in sorted(held)]))

    def sentences(self) -> list[str]:
        """As they are scored, and shuffled, since only so many are used to learn the units."""
        texts = [_text(utterance).split() for utterance in self.training.utterances]
        random.Random(0).shuffle(texts)
        return [" ".join(part for word in text for part in plain_words(word)) for text in texts]

    def seconds(self) -> float:
        utterances = self.training.utterances
        sample = random.Random(0).sample(utterances, min(_MEASURED, len(utterances)))
        return len(utterances) * statistics.mean(len(decoded(one)) / RATE for one in sample)


def _text(utterance: Utterance) -> str:
    return " ".join(word.text for word in utterance.words or ()) or utterance.text or ""


def transcribed(sources: Sequence[Path]) -> list[Utterance]:
    found = []
    for source in sources:
        if not (own := [utterance for utterance in read_corpus(source) if _text(utterance)]):
            raise EchofoldError(
                f"{source} has no transcripts: a folder needs LibriSpeech's *.trans.txt files, "
                "and a manifest needs supervisions with text"
            )
        found += own
    return found

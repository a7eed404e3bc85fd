"""SentencePiece units, and the labels of serialized output training."""

import io
from collections.abc import Iterable

import sentencepiece

from echofold.errors import EchofoldError
from echofold.transcripts.words import SPEAKERS, Word

BLANK, UNKNOWN = 0, 1
SPEAKER_TOKENS = dict(zip(SPEAKERS, (2, 3), strict=True))
# It ends a word's last unit, where it usually begins the first: a word is then known to be whole
# as soon as it is out, and need not wait for the next one.
WORD_END = "▁"
_MOST_SENTENCES = 2_000_000  # that the units are learned from


class Units:
    def __init__(self, stored: bytes) -> None:
        self.stored = stored
        self._pieces = sentencepiece.SentencePieceProcessor(model_proto=stored)
        self.texts: list[str] = self._pieces.id_to_piece(list(range(len(self._pieces))))

    @classmethod
    def learn(cls, sentences: Iterable[str], count: int) -> "Units":
        """At most `count` units, the blank and the speaker tokens among them."""
        stored = io.BytesIO()
        try:
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=iter(sentences),
                model_writer=stored,
                vocab_size=count,
                hard_vocab_limit=False,
                treat_whitespace_as_suffix=True,
                character_coverage=1.0,
                normalization_rule_name="identity",
                pad_id=BLANK,
                unk_id=UNKNOWN,
                bos_id=-1,
                eos_id=-1,
                control_symbols=[f"<{speaker}>" for speaker in SPEAKERS],
                input_sentence_size=_MOST_SENTENCES,
                shuffle_input_sentence=False,
                num_threads=1,  # so that every process learns the same units
                minloglevel=2,
            )
        except (RuntimeError, ValueError) as error:
            raise EchofoldError(f"cannot learn {count} units from the corpus: {error}") from error
        return cls(stored.getvalue())

    def spell(self, text: str) -> list[int]:
        return list(self._pieces.encode(text))

    def serialise(self, words: Iterable[Word]) -> list[tuple[int, Word]]:
        """Each label with its word: in order of their ends, with a token at each new speaker."""
        labels, speaker = [], None
        for word in sorted(words, key=lambda word: word.end):
            change = [SPEAKER_TOKENS[word.speaker]] if word.speaker != speaker else []
            labels += [(unit, word) for unit in change + self.spell(word.text)]
            speaker = word.speaker
        return labels

"""Conversations at a pair of glasses, after section 3.1 of Lin et al. (Interspeech 2025)."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import fft

from echofold.audio.geometry import Geometry
from echofold.audio.levels import Signal, gain, rms
from echofold.errors import EchofoldError
from echofold.scenes import ambience
from echofold.scenes.acoustics import Acoustics, draw_acoustics
from echofold.scenes.corpus import Talkers
from echofold.scenes.heads import HEADS, RATE, TAPS, TRAINING_HEADS
from echofold.scenes.rooms import hear
from echofold.scenes.speech import Corpus
from echofold.scenes.turns import Range, Turn, Voice, take_turns
from echofold.transcripts.words import SPEAKERS, Speaker, Word, spread

LONGEST_S, MOST_TURNS = 600, 1000
_DRY_RT60_S = 0.12  # what is left of the room in a talker's clean signal
_LEVELS_DB = (-60, -30)  # of the partner, relative to full scale


@dataclass(frozen=True)
class Settings:
    """Ranges are drawn from evenly. Levels are taken at the rear microphones."""

    turns: int = 4  # at most
    length_s: float | None = None  # None: as long as the turns take
    gap_s: Range = (-2.0, 0.8)  # between turns; negative is overlap
    excerpt_s: Range | None = None  # cut turns to these lengths, which loses their text
    absent_share: float = 0.0  # the chance that each of the two says nothing
    self_db: Range = (2.0, 18.0)  # over the partner
    bystander_share: float = 0.7
    bystander_db: Range = (-15.0, 0.0)  # over the partner
    snr_db: Range = (-5.0, 30.0)  # wearer and partner together, over the noise
    playback_share: float = 1.0
    ser_db: Range = (-10.0, 10.0)  # wearer and partner together, over the echo
    heads: tuple[str, ...] = TRAINING_HEADS
    disguise: bool = False  # vary the voices' pitch, pace and timbre

    def __post_init__(self) -> None:
        if unknown := set(self.heads) - set(HEADS):
            raise EchofoldError(f"a head is one of {', '.join(HEADS)}, not {min(unknown)!r}")
        if not 1 <= self.turns <= MOST_TURNS:
            raise EchofoldError(f"turns must be from 1 to {MOST_TURNS}, not {self.turns}")
        if self.length_s is not None and not 1 <= self.length_s <= LONGEST_S:
            raise EchofoldError(f"the length must be 1 to {LONGEST_S} s, not {self.length_s}")
        if self.length_s is None and self.absent_share:
            raise EchofoldError("a conversation that may have no talker needs a length")
        for name, value in vars(self).items():
            if name.endswith("_share") and not 0 <= value <= 1:
                raise EchofoldError(f"{name} must be from 0 to 1, not {value}")
            ranged = isinstance(value, tuple) and name != "heads"
            if ranged and not -200 <= value[0] <= value[1] <= 200:
                raise EchofoldError(f"{name} must rise, within ±200, not {value}")


@dataclass(frozen=True)
class Conversation:
    """All at 16 kHz, float32."""

    parts: dict[str, Signal]  # (samples, mics): any of self, other, bystander, noise
    echo: Signal | None  # (samples, mics), at a signal-to-echo ratio of 0 dB
    ref: Signal  # (samples, 1), silent where there is no playback
    ser_db: float  # as drawn; infinite where there is no playback
    turns: list[Turn]
    acoustics: Acoustics = field(repr=False)
    _dry: dict[Speaker, list[tuple[Signal, Signal]]] = field(repr=False)  # source, front response

    def mic(self, ser_db: float | None = None) -> Signal:
        """What the microphones hear, (samples, mics), at `ser_db` or else at the drawn ratio."""
        heard: Signal = np.sum(list(self.parts.values()), axis=0)
        if self.echo is not None:
            heard += self.echo * gain(-(self.ser_db if ser_db is None else ser_db))
        return heard

    def words(self) -> list[Word]:
        """The reference. Where the corpus has no word times, each turn's are spread evenly."""
        words: list[Word] = []
        for turn in self.turns:
            if turn.words is not None:
                words += [Word(text, turn.speaker, start, end) for text, start, end in turn.words]
            elif turn.text is not None:
                words += spread(turn.text, turn.speaker, turn.start_s, turn.end_s)
            else:
                raise EchofoldError(f"there is no text for the turn from {turn.utterance.path}")
        return sorted(words, key=lambda word: word.start)

    def clean(self) -> Signal:
        """(samples, 2): self and other alone at the front microphone, with little of the room."""
        clean = np.zeros((len(self.ref), len(SPEAKERS)), np.float32)
        for speaker, pairs in self._dry.items():
            for source, response in pairs:
                clean[:, [SPEAKERS.index(speaker)]] += hear(source, _dried(response)[:, None])
        return clean


def conversation(
    talkers: Talkers,
    geometry: Geometry,
    seed: int | Sequence[int],
    settings: Settings = Settings(),
    *,
    acoustics: Acoustics | None = None,
    noises: Corpus | None = None,
    paths: Signal | None = None,
) -> Conversation:
    """One conversation, which depends on its arguments alone.

    Args:
        acoustics: a room to use again, in place of a new one.
        noises: recordings, used beside synthetic noise and babble.
        paths: measured loudspeaker responses, (mics, loudspeakers, taps) at 16 kHz.
    """
    room_rng, rng, playback_rng = np.random.default_rng(seed).spawn(3)
    room = acoustics or draw_acoustics(room_rng, geometry, settings.heads)
    cast = talkers.cast(rng, 10)
    wearer, partner, device, *crowd = (
        Voice(own, said, settings.disguise)
        for own, said in zip(rng.spawn(len(cast)), cast, strict=True)
    )
    present = {
        speaker: voice
        for speaker, voice in zip(SPEAKERS, (wearer, partner), strict=True)
        if rng.random() >= settings.absent_share
    }
    turns, tracks, samples = take_turns(
        rng,
        present,
        turns=settings.turns,
        length_s=settings.length_s,
        gap_s=settings.gap_s,
        excerpt_s=settings.excerpt_s,
    )
    if samples > LONGEST_S * RATE:
        raise EchofoldError(f"{settings.turns} turns take over {LONGEST_S} s; ask for fewer")
    rear, level = geometry.rear, gain(rng.uniform(*_LEVELS_DB))

    def scale(part: Signal, wanted: float, share: float = 1) -> float:
        """Bring `part` to `wanted` over the `share` of the time that it sounds."""
        factor = wanted * share**0.5 / rms(part[:, rear])
        part *= factor
        return factor

    parts: dict[str, Signal] = {}
    dry = {}
    for speaker, track in tracks.items():
        responses = room.wearer if speaker == "self" else room.partner
        pairs = list(zip(_moving(rng, track, len(responses)), responses, strict=True))
        parts[speaker] = np.sum([hear(*pair) for pair in pairs], axis=0)
        wanted = level * gain(rng.uniform(*settings.self_db) if speaker == "self" else 0)
        factor = scale(parts[speaker], wanted, np.count_nonzero(track) / samples)
        dry[speaker] = [(source, factor * h[:, geometry.front]) for source, h in pairs]
    talk = rms(np.sum([part[:, rear] for part in parts.values()], axis=0)) if parts else level

    if rng.random() < settings.bystander_share:
        parts["bystander"], share = ambience.bystanders(rng, crowd, room, samples)
        scale(parts["bystander"], level * gain(rng.uniform(*settings.bystander_db)), share)
    parts["noise"] = ambience.noise(rng, crowd[2:], noises, room, fft.next_fast_len(samples, True))
    parts["noise"] = parts["noise"][:samples]
    scale(parts["noise"], talk * gain(-rng.uniform(*settings.snr_db)))

    echo, ref, ser_db = None, np.zeros((samples, 1), np.float32), np.inf
    if playback_rng.random() < settings.playback_share:
        ref, echo = ambience.playback(playback_rng, device, room, samples, paths)
        scale(echo, talk)
        ser_db = playback_rng.uniform(*settings.ser_db)
    return Conversation(parts, echo, ref, ser_db, turns, room, dry)


def _moving(rng: np.random.Generator, track: Signal, places: int) -> list[Signal]:
    """`track` split between one or two places, with moves of a third of a second."""
    if places == 1:
        return [track]
    knots = np.arange(0, len(track) + RATE, RATE // 3)
    there = np.cumsum(rng.random(len(knots)) < 0.12) % 2
    moved = track * np.interp(np.arange(len(track)), knots, there).astype(np.float32)
    return [track - moved, moved]


def _dried(response: Signal) -> Signal:
    """The direct sound, and the reflections fading faster than they do."""
    onset = int(np.argmax(np.abs(response) > 0.3 * np.abs(response).max())) + TAPS // 2
    kept = response[: onset + round(_DRY_RT60_S * RATE)]
    late_s = np.maximum(np.arange(len(kept)) - onset, 0) / RATE
    return (kept * 10 ** (-3 * late_s / _DRY_RT60_S)).astype(np.float32)

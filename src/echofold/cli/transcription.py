"""`echofold transcribe` on one recording's files, here or on a worker."""

from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from echofold.audio import files
from echofold.audio.tracks import Track
from echofold.cli import inputs, shared
from echofold.cli.console import Show
from echofold.jobs.corpus import Recording
from echofold.reports import pages, recording
from echofold.speech.beams import RATE
from echofold.speech.chain import NO_CANCELLER, Chain
from echofold.speech.recordings import cancelled, canceller_options, transcribe_tracks
from echofold.transcripts import files as transcripts
from echofold.transcripts.words import Word


@dataclass(frozen=True)
class Task:
    chain: Chain
    cancelling: dict[str, Any]
    chosen: tuple[str | None, str | None]  # the microphones' channels and the reference's

    def recipe(self) -> dict[str, Any]:
        return {"job": "transcribe", **vars(self.chain), **self.cancelling, "channels": self.chosen}

    def rehearse(self) -> None:
        """Refuse a bad option once and not for every file, and fetch the model once."""
        if self.cancelling["method"] != NO_CANCELLER and not self.cancelling["prior"]:
            canceller_options(self.chain.mics, 1, RATE, self.chain.cancelling(self.cancelling))
        self.chain.new_engine(None)

    def write(self, format: str, found: Recording, output: Path) -> dict[str, Any]:
        words = self.words(found.mic, found.ref)
        transcripts.write(output, words, format)
        return {"output": str(output), "words": len(words)}

    def words(
        self,
        mic_path: Path,
        ref_path: Path | None,
        separated: Path | None = None,
        page: Path | None = None,
        show: Show = lambda what, share: None,
    ) -> list[Word]:
        if separated:
            files.check_writable(separated)
        if page:
            pages.check_page(page)
        show("reading", 0)
        mic, ref = self._read(mic_path, ref_path)
        self.chain.check(str(mic_path), mic.read(0, mic.rate))
        with ExitStack() as stack:
            samples = mic.samples * RATE // mic.rate
            sink = (
                stack.enter_context(files.writer(separated, RATE, 2, samples, "PCM_24"))
                if separated
                else None
            )
            progress = partial(show, "transcribing")
            words = transcribe_tracks(
                mic, ref, self.chain, self.cancelling, separated=sink, progress=progress
            )
        if page:
            show("drawing", 1)
            before = mic.resampled(RATE)
            blocks = cancelled(before, ref, self.chain.cancelling(self.cancelling))
            after = Track.of_blocks(blocks, mic.channels, RATE)
            recording.write(page, mic_path.name, before, after, words=words)
        return words

    def _read(self, mic_path: Path, ref_path: Path | None) -> tuple[Track, Track | None]:
        if ref_path or self.chosen[1]:
            inputs.check_pair(mic_path, ref_path, self.chosen[1])
            return inputs.read_pair(mic_path, ref_path, self.chosen)[:2]
        mic = files.read(mic_path).track
        wanted = self.chosen[0] or f"1-{mic.channels}"
        return mic.select(shared.channels("--mic-channels", wanted, mic.channels)), None

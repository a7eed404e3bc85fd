"""Synthesise the speech in `src/echofold/scenes/voices/`.

    pip install piper-tts huggingface_hub soundfile soxr
    python scripts/make_voices.py

The three Piper voices were trained on public-domain recordings (LJ Speech and LibriVox).
"""

from pathlib import Path

import numpy as np
import soundfile
import soxr
from huggingface_hub import hf_hub_download
from piper import PiperVoice

FOLDER = Path(__file__).parent.parent / "src/echofold/scenes/voices"
RATE = 16000
PAUSE_S = 0.25
SCRIPTS = {
    "en/en_US/ljspeech/medium/en_US-ljspeech-medium": (
        "Good morning. Here is the forecast for the coast. A band of rain will move in from the "
        "west before noon, and the wind will freshen through the afternoon. Ferries may run late, "
        "so check the harbour board before you leave. Tomorrow looks brighter, with long sunny "
        "spells and a light breeze. The first train to the city leaves at six forty, from platform "
        "two, and the journey takes just under an hour."
    ),
    "en/en_US/john/medium/en_US-john-medium": (
        "Sorry, could you stop there for a moment? I only need to know about the evening boat. "
        "My bags are already packed, and the taxi is due at five. If the crossing is cancelled, "
        "book me a room near the station, somewhere quiet, with breakfast. Then send a message to "
        "the office, and say that I will join the meeting by phone."
    ),
    "en/en_GB/cori/high/en_GB-cori-high": (
        "Warm the oven while you weigh the flour. Rub in the butter with your fingertips, until "
        "the mixture looks like fresh breadcrumbs. Add a pinch of salt and just enough milk to "
        "make a soft dough. Roll it out thickly, cut twelve rounds, and brush each one with "
        "beaten egg. "
        "They should rise in about ten minutes, and are best eaten the same day."
    ),
}


def main() -> None:
    for model, text in SCRIPTS.items():
        files = [
            hf_hub_download("rhasspy/piper-voices", model + end) for end in (".onnx", ".onnx.json")
        ]
        voice = PiperVoice.load(*files)
        rate = voice.config.sample_rate
        pause = np.zeros(round(PAUSE_S * rate), np.float32)
        speech = np.concatenate(
            [np.append(pause, part.audio_float_array) for part in voice.synthesize(text)]
        )
        speech = soxr.resample(speech, rate, RATE)
        soundfile.write(
            FOLDER / f"{model.split('/')[2]}.flac", 0.7 * speech / np.abs(speech).max(), RATE
        )


if __name__ == "__main__":
    main()

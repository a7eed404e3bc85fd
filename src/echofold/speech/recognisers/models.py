"""Finds a model by its name on the Hugging Face hub or its folder. Only data is ever loaded."""

import functools
import hashlib
import json
import os
import shutil
import tempfile
from pathlib import Path

from echofold.errors import EchofoldError
from echofold.extras import optional
from echofold.speech.recognisers.protocol import Recogniser

DEFAULT_MODEL = "openai/whisper-base.en"
_DATA_FILES = [
    "*.json",
    "*.txt",
    "*.model",
    "model.safetensors",
    "model-*.safetensors",
    "model.bin",
]
_BESIDE_WEIGHTS = ["tokenizer.json", "preprocessor_config.json"]


@functools.lru_cache(maxsize=2)
def load_recogniser(model: str = DEFAULT_MODEL, language: str | None = None) -> Recogniser:
    """A Whisper model, as published or as CTranslate2 has it, or any CTC model."""
    folder = _converted(model)
    if not folder.is_dir():
        folder = _fetched(model)
    if not (folder / "model.bin").is_file():
        if not any(folder.glob("*.safetensors")):
            raise EchofoldError(f"{model} has no safetensors weights, and no other kind is loaded")
        if _model_type(folder) != "whisper":
            from echofold.speech.recognisers.ctc import Ctc

            if language is not None:
                raise EchofoldError(f"{model} is a CTC model, which has no choice of language")
            return Ctc(folder)
        folder = _convert(folder, _converted(model))
    optional("faster_whisper", "transcribe", "transcribing")
    from echofold.speech.recognisers.whisper import Whisper

    return Whisper(folder, language, model)


def _fetched(model: str) -> Path:
    if Path(model).is_dir():
        return Path(model)
    hub = optional("huggingface_hub", "transcribe", "fetching a model")
    try:
        return Path(hub.snapshot_download(_hub_name(model), allow_patterns=_DATA_FILES))
    except Exception as error:  # the client's errors share no other base
        raise EchofoldError(
            f"{model} is no folder, and the Hugging Face hub did not give it: {error}"
        ) from error


def _hub_name(model: str) -> str:
    return f"openai/{model}" if model.startswith("whisper-") else model


def _model_type(folder: Path) -> str:
    try:
        return str(json.loads((folder / "config.json").read_bytes())["model_type"])
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise EchofoldError(f"{folder} has no config.json that names a model_type") from error


def _converted(model: str) -> Path:
    """Where the int8 copy of a Whisper model is kept. A changed folder gets a new one."""
    key = _hub_name(model)
    if (folder := Path(model)).is_dir():
        files = sorted((p.name, p.stat().st_mtime_ns) for p in folder.iterdir() if p.is_file())
        key = f"{folder.resolve()}{files}"
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return cache / "echofold" / f"whisper-{hashlib.sha256(key.encode()).hexdigest()[:16]}"


def _convert(source: Path, target: Path) -> Path:
    converters = optional("ctranslate2.converters", "transcribe", "transcribing")
    optional("transformers", "transcribe", "transcribing").logging.disable_progress_bar()
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = Path(tempfile.mkdtemp(prefix=".part", dir=target.parent))
    try:
        converter = converters.TransformersConverter(str(source), copy_files=_BESIDE_WEIGHTS)
        converter.convert(str(draft), quantization="int8", force=True)
        draft.rename(target)
    except Exception as error:
        if not target.is_dir():  # else another process was quicker
            raise EchofoldError(f"cannot convert {source} as a Whisper model: {error}") from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return target

"""The folder in which a long run keeps what it needs to resume."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from echofold.audio.outputs import whole
from echofold.errors import EchofoldError


def claim(work: Path, settings: dict[str, Any], speech: Sequence[Path]) -> None:
    """Refuse a folder that holds anything but a run with these settings and this speech."""
    listing = json.dumps([(path.name, path.stat().st_size) for path in speech])
    run = json.dumps({**settings, "speech": hashlib.sha256(listing.encode()).hexdigest()})
    note = work / "run.json"
    work.mkdir(parents=True, exist_ok=True)
    if not any(work.iterdir()):
        with whole(note) as draft:
            draft.write_text(run)
    elif (before := note.read_bytes() if note.exists() else b"") != run.encode():
        raise EchofoldError(f"{work} holds {_unlike(before, json.loads(run))}; name another folder")


def _unlike(note: bytes, run: dict[str, Any]) -> str:
    try:
        before = dict(json.loads(note))
    except (TypeError, ValueError):
        return "other files"
    changed = [name for name in run | before if run.get(name) != before.get(name)]
    return f"a run with other settings: another {', '.join(changed)}"

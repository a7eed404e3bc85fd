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
    elif not note.exists() or note.read_text() != run:
        raise EchofoldError(
            f"{work} holds other files, or a run with other speech or other settings; "
            "name another folder"
        )

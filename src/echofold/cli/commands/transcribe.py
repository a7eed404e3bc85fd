"""`echofold transcribe`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from echofold import defaults
from echofold.audio.outputs import check_outputs
from echofold.cli import shared, speech_options
from echofold.cli.console import printable, progress_bar, say
from echofold.errors import EchofoldError


def transcribe(
    mic: Annotated[
        Path,
        typer.Argument(metavar="MIC", help="What the microphones heard; or a folder or manifest."),
    ],
    ref: Annotated[Path | None, typer.Option(help="What the loudspeakers played, if any.")] = None,
    array: speech_options.AnyArray = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            help="A .txt, .json, .srt, .vtt, .seglst.json or .tsv file; or a folder. "
            "Default: standard output.",
        ),
    ] = None,
    format: Annotated[
        str | None, typer.Option(help="text, json, srt, vtt, seglst or mmcsg. Default: by name.")
    ] = None,
    engine: speech_options.Engine = "pretrained",
    model: speech_options.Model = None,
    language: speech_options.Language = None,
    separator: speech_options.Separator = None,
    playback: speech_options.Playback = False,
    method: Annotated[
        str, typer.Option(help="The adaptive filter, as for cancel; or none.")
    ] = defaults.METHOD,
    settings: shared.Settings = None,
    prior: shared.PriorFile = None,
    tail_s: speech_options.Tail = None,
    ref_channels: shared.RefChannels = None,
    mic_channels: shared.MicChannels = None,
    separated: Annotated[
        Path | None, typer.Option(help="Save the talkers' audio: self left, other right.")
    ] = None,
    page: shared.Report = None,
    jobs: shared.Jobs = None,
    cluster: shared.Cluster = None,
) -> None:
    """Write down what the wearer (self) and the partner (other) said, without the playback."""
    from echofold.cli.batch import over_corpus
    from echofold.cli.transcription import Task
    from echofold.jobs.corpus import is_corpus
    from echofold.speech.chain import Chain
    from echofold.transcripts import files

    named = Path(model).absolute() if model and Path(model).exists() else model
    chain = Chain(array, engine, named, language, separator and separator.absolute(), playback)
    cancelling = {"method": method, "tail_s": tail_s, "prior": prior and prior.absolute()}
    task = Task(chain, shared.parse_settings(settings) | cancelling, (mic_channels, ref_channels))

    if is_corpus(mic):
        if ref or separated or page or not output:
            raise EchofoldError(
                f"{mic} is not a file of audio, so it needs an --output folder, and takes no "
                "--ref, --separated or --report"
            )
        format = files.format_of(output, format or "text")
        task.rehearse()
        work, suffix = partial(task.write, format), files.SUFFIXES[format]
        over_corpus(mic, output, suffix, work, task.recipe(), jobs, cluster)
        return

    format = files.format_of(output or Path("words.txt"), format)
    check_outputs([output, separated, page], [mic, ref, separator, prior, Path(array or "")])
    with progress_bar() as show:
        words = task.words(mic, ref, separated, page, show)
    if output:
        files.write(output, words, format)
        say(f"Wrote {len(words)} words to {output}.")
        return
    for line in files.render(words, format, session=mic.stem).splitlines():
        print(*map(printable, line.split("\t")), sep="\t")
    if not words:
        say("Nobody spoke.")

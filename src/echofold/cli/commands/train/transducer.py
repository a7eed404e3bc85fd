"""`echofold train transducer`."""

import dataclasses
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from echofold.audio.outputs import check_output
from echofold.cli.console import progress_bar, say
from echofold.errors import EchofoldError
from echofold.extras import optional


def transducer(
    speech: Annotated[
        list[Path],
        typer.Argument(metavar="SPEECH...", help="LibriSpeech-style folders or Lhotse manifests."),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The .safetensors file to write.")],
    preset: Annotated[
        Literal["paper", "small", "tiny"], typer.Option(help="The model's size, and its schedule.")
    ] = "small",
    array: Annotated[str, typer.Option(help="A preset, or a geometry file.")] = "glasses5",
    start: Annotated[
        Path | None, typer.Option("--from", help="Fine-tune this model, on a shorter schedule.")
    ] = None,
    aware: Annotated[
        str | None,
        typer.Option(metavar="METHOD", help="Give 15% of scenes playback, and this canceller."),
    ] = None,
    validation: Annotated[
        list[Path] | None, typer.Option(help="Speech to validate on. Default: 3% is held out.")
    ] = None,
    noise: Annotated[
        list[Path] | None, typer.Option(help="A folder of recordings, beside synthetic noise.")
    ] = None,
    paths: Annotated[
        Path | None, typer.Option(help="Measured loudspeaker responses, in place of modelled ones.")
    ] = None,
    steps: Annotated[int | None, typer.Option(min=1)] = None,
    epochs: Annotated[
        float | None, typer.Option(min=0.001, max=1e6, help="In place of steps.")
    ] = None,
    rate: Annotated[float | None, typer.Option(min=1e-7, max=0.1, help="Of learning.")] = None,
    batch: Annotated[int | None, typer.Option(min=1, max=4096, help="Scenes in a pass.")] = None,
    parts: Annotated[
        int | None,
        typer.Option(min=1, max=4096, help="Passes in a step, shared among torchrun's processes."),
    ] = None,
    reuse: Annotated[
        int | None, typer.Option(min=1, max=64, help="Uses of each scene. It divides the batch.")
    ] = None,
    scene_s: Annotated[
        float | None, typer.Option("--seconds", min=2, max=120, help="Of each scene.")
    ] = None,
    units: Annotated[
        int | None, typer.Option(min=16, max=100_000, help="SentencePiece units, at most.")
    ] = None,
    seed: Annotated[int | None, typer.Option(min=0, max=2**31)] = None,
    bfloat16: Annotated[bool, typer.Option("--bfloat16", help="Mixed precision.")] = False,
    work: Annotated[
        Path | None,
        typer.Option(
            help="Keeps the checkpoint and TensorBoard's files. Default: beside the output."
        ),
    ] = None,
    jobs: Annotated[
        int | None,
        typer.Option(
            min=1, max=256, help="Processes that simulate. Default: a share of all cores."
        ),
    ] = None,
) -> None:
    """Train the streaming recogniser. Run it again to resume. Unset options follow the preset."""
    if output.suffix.lower() != ".safetensors":
        raise EchofoldError(f"cannot write {output}: its name must end in .safetensors")
    if steps and epochs:
        raise EchofoldError("give --steps or --epochs, not both")
    if start and units:
        raise EchofoldError("--units cannot change the units of the model given with --from")
    check_output(output, [path for path in (start, paths) if path])
    for module in ("torch", "sentencepiece", "tensorboard"):
        optional(module, "train", "training")
    from echofold.audio.geometry import load_geometry
    from echofold.training.transducer import Job, train_transducer
    from echofold.training.transducer_corpus import Speech
    from echofold.training.transducer_recipe import PRESETS

    recipe = PRESETS[preset].tuning() if start else PRESETS[preset]
    given: dict[str, Any] = {"epochs": epochs, "rate": rate, "batch": batch, "parts": parts}
    given |= {"reuse": reuse, "scene_s": scene_s, "seed": seed}
    recipe = dataclasses.replace(
        recipe,
        sizes=dataclasses.replace(recipe.sizes, units=units or recipe.sizes.units),
        steps=None if epochs else steps or recipe.steps,
        bfloat16=bfloat16,
        **{name: value for name, value in given.items() if value is not None},
    )
    geometry, work = load_geometry(array), work or output.with_suffix(".work")
    job = Job(
        Speech.read(speech, validation or ()),
        geometry,
        recipe,
        output,
        work,
        start,
        aware,
        noise or (),
        paths,
    )
    with progress_bar() as show:
        result = train_transducer(job, jobs, show)
    if result is not None:
        rates = (f"{own.wer:.1f}% for {who}" for who, own in result.speakers.items() if own.words)
        say(f"Wrote {output}. Its validation WER is {' and '.join(rates) or 'unknown'}.")
        say(f"Delete {work} when you no longer need to resume.")

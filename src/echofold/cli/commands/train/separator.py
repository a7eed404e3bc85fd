"""`echofold train separator`."""

from pathlib import Path
from typing import Annotated

import typer

from echofold import defaults
from echofold.audio.outputs import check_output
from echofold.cli import shared, speech_options
from echofold.cli.console import progress_bar, say
from echofold.errors import EchofoldError
from echofold.extras import optional

_METHODS = (defaults.METHOD, "dual-path", "stft-rls")


def separator(
    speech: speech_options.Speech,
    output: Annotated[Path, typer.Option("--output", "-o", help="The .safetensors file to write.")],
    array: speech_options.Array = "glasses5",
    work: Annotated[
        Path | None,
        typer.Option(help="Keeps checkpoints and the unaware weights. Default: beside the output."),
    ] = None,
    steps: Annotated[int, typer.Option(min=1, help="With no playback.")] = 9000,
    aware_steps: Annotated[int, typer.Option(min=0, help="Of AEC-aware fine-tuning.")] = 2400,
    echo_share: Annotated[
        float, typer.Option(min=0, max=1, help="Of the aware conversations, that have playback.")
    ] = 0.5,
    method: Annotated[
        list[str] | None,
        typer.Option(help=f"A canceller to train behind. Default: {', '.join(_METHODS)}."),
    ] = None,
    batch: Annotated[int, typer.Option(min=1, max=1024, help="Conversations in a step.")] = 32,
    noise: speech_options.Noise = None,
    paths: speech_options.Paths = None,
    responses: speech_options.Responses = None,
    seed: speech_options.Seed = 0,
    jobs: shared.Jobs = None,
    cluster: shared.Cluster = None,
    bfloat16: Annotated[
        bool, typer.Option("--bfloat16", help="Faster where the processor or GPU has it.")
    ] = False,
) -> None:
    """Train the network that separates wearer from partner. Run it again to resume."""
    if output.suffix.lower() != ".safetensors":
        raise EchofoldError(f"cannot write {output}: its name must end in .safetensors")
    check_output(output, speech)
    optional("torch", "train", "training")
    from echofold.audio.geometry import load_geometry
    from echofold.scenes.conversation_files import Material
    from echofold.training.separator import Recipe, train_separator

    material = Material.of(speech, load_geometry(array), noise or (), paths)
    beams = speech_options.measured_beams(responses, material.geometry) if responses else None
    methods = tuple(method or _METHODS)
    recipe = Recipe(steps, aware_steps, batch, echo_share, methods, seed, bfloat16)
    work = work or output.with_suffix(".work")
    with progress_bar() as show:
        train_separator(
            material, output, work, recipe, show, beams=beams, jobs=jobs, cluster=cluster
        )
    say(f"Wrote {output}. Delete {work} when you no longer need to resume.")

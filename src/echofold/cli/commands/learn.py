"""`echofold learn`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from echofold.audio.outputs import check_output
from echofold.cli.console import progress_bar, say
from echofold.errors import EchofoldError
from echofold.priors.variants import VARIANTS


def learn(
    responses: Annotated[
        list[Path],
        typer.Argument(
            metavar="RESPONSES...",
            help="A simulated set, results of `identify`, SOFA or WAV files, or folders of them.",
        ),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The .safetensors file to write.")],
    kind: Annotated[str, typer.Option(help="pca or vae.")] = "pca",
    dim: Annotated[int, typer.Option(help="Of the latent, at most.")] = 200,
    emphasis: Annotated[
        str | None, typer.Option(help="flat or speech. Default: flat for PCA, speech for a VAE.")
    ] = None,
    rate: Annotated[int | None, typer.Option(help="Default: the lowest of the inputs'.")] = None,
    taps: Annotated[int | None, typer.Option(help="Kept of each response. Default: all.")] = None,
    align: Annotated[
        bool | None,
        typer.Option(help="Line up the direct sounds. Default: for results of `identify`."),
    ] = None,
    speakers: Annotated[
        int | None, typer.Option(help="Among which the channels of a WAV file are divided.")
    ] = None,
    one_speaker_each: Annotated[
        bool, typer.Option("--one-speaker-each", help="Each file is one loudspeaker of one set.")
    ] = False,
    high_pass: Annotated[float, typer.Option(metavar="HZ", help="Removes rumble.")] = 0,
    variant: Annotated[
        str | None, typer.Option(help=f"Of a VAE: {', '.join(VARIANTS)}. Default: the first.")
    ] = None,
    paper: Annotated[bool, typer.Option("--paper", help="The paper's own VAE recipe.")] = False,
    steps: Annotated[int | None, typer.Option(help="Of a VAE's training. Default: 4000.")] = None,
    batch: Annotated[int | None, typer.Option(help="Default: 256.")] = None,
    width: Annotated[int | None, typer.Option(help="Of its hidden layers. Default: 512.")] = None,
    components: Annotated[
        int | None, typer.Option(help="In its outermost layer. Default: 512.")
    ] = None,
    bfloat16: Annotated[
        bool, typer.Option("--bfloat16", help="Twice as fast where the processor or GPU has it.")
    ] = False,
    work: Annotated[
        Path | None, typer.Option(help="Keeps a VAE's checkpoints. Default: beside the output.")
    ] = None,
    seed: int = 0,
) -> None:
    """Learn a prior from impulse responses. Run a VAE again to resume."""
    from echofold.priors.sources import files_in
    from echofold.training.priors import learn_prior

    if output.suffix.lower() != ".safetensors":
        raise EchofoldError(f"cannot write {output}: its name must end in .safetensors")
    check_output(output, [path for source in responses for path in files_in(source)])
    given: dict[str, Any] = {"variant": variant, "steps": steps, "batch": batch, "width": width}
    given |= {"components": components, "paper": paper or None, "bfloat16": bfloat16 or None}
    work = work or output.with_suffix(".work")
    with progress_bar() as show:
        prior = learn_prior(
            responses,
            rate,
            dim=dim,
            kind=kind,
            emphasis=emphasis,
            taps=taps,
            align=align,
            speakers=speakers,
            one_speaker_each=one_speaker_each,
            high_pass_hz=high_pass,
            seed=seed,
            work=work,
            progress=lambda share: show("training", share),
            **{name: value for name, value in given.items() if value is not None},
        )
    prior.save(output)
    say(f"Wrote {output}: {prior}.")
    if kind == "vae":
        say(f"Delete {work} when you no longer need to resume.")

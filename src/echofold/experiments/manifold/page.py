"""The paper's Table I and Figures 3 and 4, from results.json, and the page that holds them."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from echofold.experiments.manifold import plan
from echofold.experiments.manifold.results import Row
from echofold.reports import figures
from echofold.reports.pages import Page

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_COLOURS = {"per-all": "C0", "per-path": "C1", "per-mic": "C2", "per-source": "C3", "pca": "C4"}
_COLOURS |= {"fdkf": "black", "tdkf": "grey"}
_MEASURES = {"erle": "ERLE (dB)", "distance": "System distance (dB)"}
HEADER = ("Filter", "Dimensions", "Signals", "ERLE dB", "Distance dB", "CPU s per s")


def write_page(folder: Path, results: dict[str, Any]) -> None:
    scale, page = results["scale"], Page("Identification on learned manifolds")
    page.text(
        f"All simulated, at {scale['name']} scale: {scale['places']} places by {scale['azimuths']} "
        f"azimuths of {scale['taps']} taps, with {results['head']} as the head and "
        f"{results['talkers']} talkers. TDKF has {scale['tdkf_taps']} taps. Each figure is a "
        "median over the frames with speech, and then over the signals."
    )
    page.heading("Table I: millions of parameters in the decoder")
    page.table(
        (
            "Variant",
            "Printed",
            "Paper's recipe here",
            f"Trained, {scale['vae_dims'][-1]} dimensions",
        ),
        (
            (row["variant"], row["printed_millions"], *map(_millions, list(row.values())[2:]))
            for row in results["table_1"]
        ),
    )
    turning, moving = results["turning_head"], results["moving_talker"]
    page.heading("A head that turns from -90 to 90 degrees")
    figures.save(figure := _by_dimension(turning), folder / "figure3.png")
    page.figure(figure, "Figure 3. Dotted lines share weights. FDKF is the best of its grid.")
    page.table(HEADER, map(cells, turning))
    page.heading("A far talker who changes place half way")
    figures.save(figure := _over_time(moving), folder / "figure4.png")
    page.figure(figure, "Figure 4. Medians over the signals.")
    page.table(("ENR dB", *HEADER), ((row["enr_db"], *cells(row)) for row in moving))
    page.save(folder / "index.html")


def cells(row: Row) -> tuple[object, ...]:
    measured = f"{row['erle_db']:.1f}", f"{row['distance_db']:.1f}", f"{row['cpu_s_per_s']:.2f}"
    return _label(row), row["dim"] or "-", row["signals"], *measured


def _by_dimension(rows: list[Row]) -> "Figure":
    figure, lines = figures.new_figure(inches=(10, 4.5)), dict[str, list[Row]]()
    for row in rows:
        lines.setdefault(_label(row), []).append(row)
    for axes, (measure, title) in zip(figure.subplots(1, 2), _MEASURES.items(), strict=True):
        for line in lines.values():
            values = [row[f"{measure}_db"] for row in line]
            if line[0]["dim"]:
                axes.plot([row["dim"] for row in line], values, marker=".", **_style(line[0]))
            else:
                axes.axhline(values[0], **_style(line[0]))
        axes.set(xscale="log", xlabel="Latent dimensions", ylabel=title)
        axes.grid(alpha=0.3)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right upper", fontsize=8)
    return figure


def _over_time(rows: list[Row]) -> "Figure":
    figure, levels = figures.new_figure(inches=(10, 5.5)), sorted({row["enr_db"] for row in rows})
    grid = figure.subplots(2, len(levels), sharex=True, sharey="row")
    for pair, (measure, title) in zip(grid, _MEASURES.items(), strict=True):
        for axes, enr_db in zip(pair, levels, strict=True):
            for row in (row for row in rows if row["enr_db"] == enr_db):
                axes.plot(row["times_s"], row[f"{measure}_curve_db"], **_style(row))
            axes.set(ylabel=title, xlabel="Seconds", title=f"Echo {enr_db} dB over the noise")
            axes.grid(alpha=0.3)
            axes.label_outer()
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right upper", fontsize=8)
    return figure


def _label(row: Row) -> str:
    model = row["model"] if row["model"].startswith("per") else row["model"].upper()
    return f"{model}, {row['tracker']}" if row["tracker"] else model


def _style(row: Row) -> dict[str, Any]:
    dashes = ":" if row["model"].endswith("shared") else "-" if row["dim"] else "--"
    return {
        "label": _label(row),
        "color": _COLOURS[row["model"].removesuffix("-shared")],
        "linestyle": "-." if row["tracker"] in (plan.STILL, plan.THINNED) else dashes,
        "linewidth": 2.6 if row["tracker"] in (plan.GLIDING, plan.STILL) else 1.2,
    }


def _millions(count: int | None) -> str:
    return "-" if count is None else f"{count / 1e6:.2f}"

"""`boltzkit separate`"""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from boltzkit.cli.common import AsJson, DeviceName, Force, Seed, Threads, finish, require_outputs
from boltzkit.cli.nmf import Folder, Loss, read_loss


def run(
    recording: Annotated[Path, Argument(help="WAV, FLAC, Ogg, MP3, ..., at any rate, with any channels.")],
    output: Folder = None,
    components: Annotated[
        int, Option("--components", "--hidden", min=1, max=10_000, help="In all or, with examples, for each source.")
    ] = 8,
    examples: Annotated[
        list[Path] | None, Option("--example", help="A recording of one source alone. Repeat for each source.")
    ] = None,
    window: Annotated[int | None, Option(help="Samples in a frame; about 80 ms by default.")] = None,
    loss: Loss = "itakura-saito",
    seed: Seed = 0,
    threads: Threads = None,
    device: DeviceName = "cpu",
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Split a recording into components, or into sources like given examples. The parts sum to the whole."""
    from boltzkit.io.audio import Recording, read_audio, write_audio
    from boltzkit.nmf.separation import separate

    examples, folder = examples or [], output or Path(f"{recording.stem}-separated")
    sources = _source_names(examples, components)
    names = [*(f"{source}.wav" for source in sources), "factors.png"]
    *paths, picture = require_outputs(folder, names, [recording, *examples], force)
    samples, rate = read_audio(recording)
    known = [read_audio(example).at_rate(rate).samples for example in examples]
    options = {"beta_loss": read_loss(loss), "random_state": seed, "n_jobs": threads, "device": device}
    result = separate(samples, rate, components, examples=known, window=window, verbose=True, **options)
    folder.mkdir(parents=True, exist_ok=True)
    for index, path in enumerate(paths):
        write_audio(path, Recording(result.source(index), rate))
    draw(result, rate, sources if examples else None, picture)
    lines = (f"{path}: {share:.1%} of the power" for path, share in zip(paths, result.shares(), strict=True))
    facts = {"files": paths, "shares": result.shares(), "plot": picture, "rate": rate, "window": result.window}
    finish(as_json, facts, *lines, f"Spectra and activations: {picture}")


def _source_names(examples: list[Path], components: int) -> list[str]:
    if not examples:
        return [f"component-{number:0{len(str(components))}}" for number in range(1, components + 1)]
    names = [example.stem for example in examples] + ["rest"] * (len(examples) == 1)
    if len({name.casefold() for name in names}) < len(names):
        return [f"{number}-{name}" for number, name in enumerate(names, 1)]
    return names


def draw(result: Any, rate: int, sources: list[str] | None, path: Path) -> None:
    import numpy as np

    from boltzkit.report.factors import figure_size, plot_traces
    from boltzkit.report.figures import drawing

    labels = sources and np.repeat(sources, len(result.spectra) // len(sources)).tolist()
    hertz = np.fft.rfftfreq(result.window, 1 / rate)
    with drawing(path, *figure_size(len(result.spectra))) as figure:
        left, right = figure.subplots(1, 2, width_ratios=[1, 2])
        plot_traces(result.spectra[:, 1:], left, positions=hertz[1:], sources=labels, decibels=True)
        left.set(title="Spectra (top 60 dB)", xlabel="Frequency (Hz)", xscale="log")
        plot_traces(np.sqrt(result.activations.T), right, positions=result.centres() / rate, sources=labels)
        right.set(title="Activations (amplitude)", xlabel="Time (s)", ylabel="")

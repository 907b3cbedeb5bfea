"""`boltzkit nmf`"""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from boltzkit.cli.common import AsJson, DeviceName, Force, Key, Seed, Threads, finish, require_outputs, say

Loss = Annotated[str, Option(help="itakura-saito (is), kullback-leibler (kl), frobenius, or a number β.")]
Folder = Annotated[
    Path | None, Option("--output", "-o", help="The folder to write to; by default named after the input.")
]

_USUAL_RANK = 8
_RECORDINGS = ".wav", ".flac", ".ogg", ".mp3"


def run(
    data: Annotated[Path, Argument(help="Non-negative numbers, one sample a row. Empty cells are left out.")],
    output: Folder = None,
    components: Annotated[int | None, Option("--components", "--hidden", min=1, help="The rank; 8 by default.")] = None,
    loss: Loss = "itakura-saito",
    suffix: Annotated[str, Option("--format", help="Of the factors: csv, npy, xlsx, parquet, mat, ...")] = "csv",
    restarts: Annotated[int, Option(min=0, help="Further random starts; the best is kept.")] = 0,
    max_iter: Annotated[int, Option(min=1, help="The most iterations of one start.")] = 1000,
    tol: Annotated[float, Option(help="Stop when an iteration gains less than this share.")] = 1e-4,
    key: Key = None,
    seed: Seed = 0,
    threads: Threads = None,
    device: DeviceName = "cpu",
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Factorise DATA as activations @ components, and write both, the model and a plot."""
    import pandas as pd

    from boltzkit import NMF, io
    from boltzkit.io.reading import as_numbers

    if data.suffix.lower() in _RECORDINGS:
        raise ValueError(f"{data} is a recording. To factorise its spectrogram, run: boltzkit separate {data}")
    folder = output or Path(f"{data.name.partition('.')[0]}-nmf")
    names = f"activations.{suffix}", f"components.{suffix}", "model.safetensors", "factors.png"
    paths = require_outputs(folder, names, [data], force)
    io.require_writable(paths[0])
    read = io.read(data, key=key)
    say(read.description)
    is_table = isinstance(read.values, pd.DataFrame)
    values = as_numbers(read.values) if is_table else read.values
    if values.dtype.kind == "c":
        raise ValueError(f"{data} holds complex numbers. Factorise their squared magnitudes.")
    rank = components or min(_USUAL_RANK, *values.shape)
    if rank > min(values.shape):
        raise ValueError(f"--components {rank} is impossible: the rank of {data} is at most {min(values.shape)}.")
    model = NMF(rank, beta_loss=read_loss(loss), n_init=1 + restarts, max_iter=max_iter, tol=tol, verbose=True)
    model.set_params(random_state=seed, n_jobs=threads, device=device)
    has_zeros = hasattr(values, "nnz") or not values.all()
    if has_zeros and model.beta_loss == "itakura-saito":
        say("The data has zeros. For counts and pictures, --loss kl suits better, and is far quicker on sparse data.")
    activations = model.fit_transform(values)
    folder.mkdir(parents=True, exist_ok=True)
    io.write(paths[0], activations, row_names=read.row_names)
    has_names = is_table and read.has_header
    io.write(paths[1], pd.DataFrame(model.components_, columns=read.values.columns) if has_names else model.components_)
    model.save(paths[2])
    _draw(model, activations, paths[3])
    facts = {"components": rank, "loss": model.loss_, "iterations": model.n_iter_, "floor": model.floor_}
    summary = f"Rank {rank}: {model.beta_loss} loss {model.loss_:.6g} after {model.n_iter_} iterations."
    if model.floor_ and has_zeros:
        summary += f"\nZeros counted as {model.floor_:.3g}."
    finish(as_json, {**facts, "files": paths}, summary, f"Wrote {', '.join(names)} to {folder}.")


def read_loss(text: str) -> str | float:
    try:
        return float(text)
    except ValueError:
        return {"is": "itakura-saito", "kl": "kullback-leibler"}.get(text.lower(), text.lower())


def _draw(model: Any, activations: Any, path: Path) -> None:
    from boltzkit.report.factors import figure_size, plot_loss, plot_traces
    from boltzkit.report.figures import drawing

    with drawing(path, *figure_size(model.n_components_)) as figure:
        left, middle, right = figure.subplots(1, 3, width_ratios=[2, 2, 1])
        plot_traces(model.components_, left).set(title="Components", xlabel="Column")
        plot_traces(activations.T, middle).set(title="Activations", xlabel="Row", ylabel="")
        plot_loss(model.loss_curve_, right)

"""`boltzkit nmf`"""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from boltzkit.cli.common import AsJson, DeviceName, Force, Key, Seed, Threads, finish, require_outputs, say

Loss = Annotated[str, Option(help="auto, itakura-saito (is), kullback-leibler (kl), frobenius, or a number β.")]
Folder = Annotated[
    Path | None, Option("--output", "-o", help="The folder to write to; by default named after the input.")
]

_USUAL_RANK = 8
_RECORDINGS = ".wav", ".flac", ".ogg", ".mp3"


def run(
    data: Annotated[Path, Argument(help="Non-negative numbers, one sample a row. Empty cells are left out.")],
    output: Folder = None,
    components: Annotated[int | None, Option("--components", "--hidden", min=1, help="The rank; 8 by default.")] = None,
    loss: Loss = "auto",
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
    table, row_names = read.values, read.row_names
    is_table = isinstance(table, pd.DataFrame)
    if has_name_column := is_table and row_names is None and _starts_with_names(table):
        say("The first column holds the rows' names.")
        table, row_names = table.iloc[:, 1:], table.iloc[:, 0].astype("string").fillna("").tolist()
    values = as_numbers(table) if is_table else table
    if values.dtype.kind == "c":
        raise ValueError(f"{data} holds complex numbers. Factorise their squared magnitudes.")
    rank = components or min(_USUAL_RANK, *values.shape)
    if rank > min(values.shape):
        raise ValueError(f"--components {rank} is impossible: the rank of {data} is at most {min(values.shape)}.")
    model = NMF(rank, beta_loss=read_loss(loss), n_init=1 + restarts, max_iter=max_iter, tol=tol, verbose=True)
    model.set_params(random_state=seed, n_jobs=threads, device=device)
    columns = table.columns if is_table and read.has_header else None
    activations = model.fit_transform(values)
    if has_name_column and columns is not None:  # so that `boltzkit transform` can pick these columns from the file
        model.feature_names_in_ = columns.astype(str).to_numpy(object)
    folder.mkdir(parents=True, exist_ok=True)
    io.write(paths[0], activations, row_names=row_names)
    io.write(paths[1], model.components_ if columns is None else pd.DataFrame(model.components_, columns=columns))
    model.save(paths[2])
    _draw(model, activations, paths[3])
    facts = {"components": rank, "beta_loss": model.beta_loss_, "loss": model.loss_, "iterations": model.n_iter_}
    summary = f"Rank {rank}: {model.beta_loss_} loss {model.loss_:.6g} after {model.n_iter_} iterations."
    if model.floor_ and (hasattr(values, "nnz") or not values.all()):
        summary += f"\nZeros counted as {model.floor_:.3g}."
    facts |= {"floor": model.floor_, "files": paths}
    finish(as_json, facts, summary, f"Wrote {', '.join(names)} to {folder}.")


def _starts_with_names(table: Any) -> bool:
    """A column of numbers with a slip in it is no column of names: setting it aside would lose data."""
    first = table.iloc[:, 0].dropna()
    if table.shape[1] < 2 or first.dtype.kind in "buifc":
        return False
    return bool(first.astype("string").str.fullmatch(r"[-+]?[\d., ]+([eE][-+]?\d+)?").mean() < 0.5)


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

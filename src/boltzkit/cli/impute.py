"""`boltzkit impute`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from boltzkit.cli.common import AsJson, DeviceName, Force, Seed, Threads, finish, require_free
from boltzkit.cli.reading import DataPath, ModelPath, Reading, reads_a_file


@reads_a_file
def run(
    model_file: ModelPath,
    data: DataPath,
    reading: Reading,
    output: Annotated[Path, Option("--output", "-o", help="The data with its gaps filled.")],
    draws: Annotated[
        int | None, Option(min=1, max=1000, help="Write this many random completions, to NAME-1, NAME-2 and so on.")
    ] = None,
    seed: Seed = 0,
    threads: Threads = None,
    device: DeviceName = "cpu",
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Fill a file's gaps, given each row's other cells.

    If the output has the input's format, nothing else in the file changes.
    """
    from boltzkit import io
    from boltzkit.cli.work import inputs, models, outputs
    from boltzkit.io.errors import counted
    from boltzkit.rbm.analysis.reseeding import reseeded

    paths = outputs.numbered(output, draws or 1)
    if not outputs.is_copy_of(data, output):
        io.require_writable(output)
    for path in paths:
        require_free(path, force)
    model = models.open_rbm(model_file, "impute", threads, device)
    found = inputs.open_input(data, reading, "train", inputs.Schema.of(model), may_stream=False)
    if not found.data.write_back:
        io.require_writable(output)
    values = next(found.pieces())
    tables = reseeded(model, seed).impute(values, draws) if draws else [model.impute(values)]
    shape = found.data.image_shape or outputs.image_shape_of(model)
    for path, table in zip(paths, tables, strict=True):
        n_filled = outputs.write_filled(path, table, found, shape)
    where = paths[0] if len(paths) == 1 else f"{paths[0]} to {paths[-1]}"
    facts = {"outputs": paths, "key": found.data.key, "n_rows": found.n_rows, "n_filled": n_filled}
    finish(as_json, facts, f"Filled {counted(n_filled, 'gap')} in {counted(found.n_rows, 'row')}. Wrote {where}.")

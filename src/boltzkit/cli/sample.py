"""`boltzkit sample`"""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from boltzkit.cli.common import AsJson, DeviceName, Force, Seed, Threads, finish
from boltzkit.cli.reading import ModelPath


def run(
    model_file: ModelPath,
    output: Annotated[Path, Option("--output", "-o", help="The new rows: .csv, .xlsx, .npy, .fasta, .png and more.")],
    count: Annotated[int, Option("--count", "-n", min=1, help="How many rows to draw.")] = 100,
    given: Annotated[list[str] | None, Option(help="COLUMN=VALUE, repeatable: hold that column fixed.")] = None,
    method: Annotated[str, Option(help="auto, annealing, tempering or gibbs.")] = "auto",
    steps: Annotated[int | None, Option(min=1, help="The length of the annealing, or of the burn-in.")] = None,
    temperature: Annotated[float, Option(help="Draw from p to the power 1 / this; below 1 gives likelier rows.")] = 1,
    seed: Seed = 0,
    threads: Threads = None,
    device: DeviceName = "cpu",
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Draw new rows from a model."""
    from boltzkit import io
    from boltzkit.cli.work import inputs, models, outputs, pixels
    from boltzkit.io.errors import counted

    outputs.require_output(output, force)
    model = models.open_rbm(model_file, "sample", threads, device)
    schema, image_shape = inputs.Schema.of(model), outputs.image_shape_of(model)
    io.limits.check_array((count, len(model.intercept_visible_)), 8)
    held = dict(_cell(option, schema) for option in given or ())
    rows = model.sample(count, given=held, method=method, n_steps=steps, random_state=seed, temperature=temperature)
    rows = rows[list(schema.like)] if schema.is_named else rows
    header = model.notes_.get("has_header", schema.is_named)
    rows = pixels.scaled_up(rows, schema.pixel_scale)
    io.write(output, rows, image_shape=image_shape, header=header, order=schema.order_of(output))
    finish(as_json, {"output": output, "n_rows": count, "given": held}, f"Wrote {counted(count, 'row')} to {output}.")


def _cell(option: str, schema: Any) -> tuple[Any, Any]:
    """The column and the value that COLUMN=VALUE means. Either may itself hold an equals sign, as in <=50K."""
    from boltzkit.cli.work.models import find_column
    from boltzkit.io.cells import respell
    from boltzkit.io.errors import listed

    if "=" not in option:
        raise ValueError(f"--given takes COLUMN=VALUE, not {option!r}.")
    starts = [str(name) for name in schema.types if option.startswith(f"{name}=")]
    name = max(starts, key=len, default=option.partition("=")[0])
    column, text = find_column(name, list(schema.types), "--given"), option[len(name) + 1 :]
    if known := schema.labels.get(column):
        if (label := respell([text], known)[0]) not in known:
            raise ValueError(f"Column {name!r} has no label {text!r}. It has {listed(known, 12)}.")
        return column, label
    try:
        return column, float({"true": 1, "false": 0}.get(text.lower(), text)) / schema.pixel_scale
    except ValueError:
        raise ValueError(f"Column {name!r} holds numbers, and {text!r} is not one.") from None

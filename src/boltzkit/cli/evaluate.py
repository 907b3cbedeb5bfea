"""`boltzkit evaluate`"""

from itertools import chain
from pathlib import Path
from typing import Annotated

from typer import Option

from boltzkit.cli.common import AsJson, DeviceName, Force, Threads, finish, say
from boltzkit.cli.reading import DataPath, ModelPath, Reading, SkipUnseen, reads_a_file

_ROWS_NAMED = 5


@reads_a_file
def run(
    model_file: ModelPath,
    data: DataPath,
    reading: Reading,
    output: Annotated[Path | None, Option("--output", "-o", help="Write each row's score here.")] = None,
    steps: Annotated[int | None, Option(min=1, help="Anneal this long for log Z, if it is unsettled.")] = None,
    skip_unseen: SkipUnseen = False,
    threads: Threads = None,
    device: DeviceName = "cpu",
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Score a file's rows, and name the least likely.

    Of a file with several arrays, it reads the one called test.
    """
    import pandas as pd

    from boltzkit.cli.work import inputs, labels, models, outputs, scores

    if output:
        outputs.require_for_results(output, force)
    model = models.open_rbm(model_file, "evaluate", threads, device)
    found = inputs.open_input(data, reading, "test", inputs.Schema.of(model))
    pieces = (labels.without_unseen(x, model.labels_, skip_unseen) for x in found.pieces())
    first = next(pieces)
    say("Working out log Z.")
    starts = found.prepared(found.glimpse()) if found.is_streamed and not model.labels_ else first
    if not model.log_partition(rows=starts).settled and steps:
        model.log_partition(n_steps=steps)
    result = scores.Scores.of(model, chain([first], pieces))
    worst, names = result.model.argsort(kind="stable")[:_ROWS_NAMED], found.data.row_names
    listing = ", ".join(f"{at + 1} ({names[at]!r})" if names else str(at + 1) for at in worst)
    key, is_training = found.data.key, found.was_seen_by(model)
    lines = [f"Scored {data}, key {key!r}."] * bool(key) + result.lines("row")
    lines += ["The model was trained on these rows, so this flatters it."] * is_training
    lines += [scores.log_partition_line(result.log_partition), f"Least likely rows, counted from 1: {listing}"]
    if output:
        table = pd.DataFrame({"row": range(1, found.n_rows + 1), "log_likelihood": result.model})
        outputs.write_results(output, table if outputs.is_table(output) else table[["log_likelihood"]], found)
        lines.append(f"Wrote {output}.")
    facts = {"model": model_file, "data": data, "key": key, "is_training_data": is_training, "output": output}
    finish(as_json, facts | result.facts() | {"least_likely_rows": worst + 1}, *lines)

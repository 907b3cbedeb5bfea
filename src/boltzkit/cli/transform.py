"""`boltzkit transform`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from boltzkit.cli.common import AsJson, DeviceName, Force, Threads, finish
from boltzkit.cli.reading import DataPath, ModelPath, Reading, SkipUnseen, reads_a_file


@reads_a_file
def run(
    model_file: ModelPath,
    data: DataPath,
    reading: Reading,
    output: Annotated[Path, Option("--output", "-o", help="The features: a table or an array.")],
    skip_unseen: SkipUnseen = False,
    threads: Threads = None,
    device: DeviceName = "cpu",
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Write each row's features: the hidden units' means.

    An NMF model gives its activations, and a classifier the probability of each class.
    """
    import numpy as np
    import pandas as pd

    from boltzkit.cli.work import inputs, labels, models, outputs
    from boltzkit.io.errors import counted

    outputs.require_for_results(output, force)
    model = models.open_model(model_file, threads, device)
    schema = inputs.Schema.of(model)
    found = inputs.open_input(data, reading, "train", schema)
    if hasattr(model, "classes_"):
        compute, names = model.predict_proba, [f"p({label})" for label in model.classes_.tolist()]
    else:
        stem = "hidden" if hasattr(model, "visible_") else "component"
        compute, names = model.transform, [f"{stem}{at}" for at in range(model.n_components_)]
    parts = [compute(labels.without_unseen(piece, schema.labels, skip_unseen)) for piece in found.pieces()]
    outputs.write_results(output, pd.DataFrame(np.concatenate(parts), columns=names, copy=False), found)
    facts = {"output": output, "key": found.data.key, "n_rows": found.n_rows, "n_features": len(names)}
    finish(as_json, facts, f"Wrote {counted(len(names), 'feature')} of {counted(found.n_rows, 'row')} to {output}.")

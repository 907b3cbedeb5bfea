"""`boltzkit export`"""

import json
from pathlib import Path
from typing import Annotated

from typer import Option

from boltzkit.cli.common import AsJson, Force, finish, require_free
from boltzkit.cli.reading import ModelPath

_ARRAYS = ("visible_fields", "hidden_fields", "couplings", "offset")


def run(
    model_file: ModelPath,
    output: Annotated[Path, Option("--output", "-o", help=".json for dimod, or .npz, .mat or .h5 for arrays.")],
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Write a binary model as Ising fields and couplings."""
    from boltzkit import io, to_ising
    from boltzkit.cli.work.models import open_rbm
    from boltzkit.io.formats import format_of
    from boltzkit.storage import replacing

    is_json = output.suffix.lower() == ".json"
    if not is_json and format_of(output) not in ("npz", "mat", "hdf5"):
        raise ValueError(f"Cannot export to {output}: end the name in .json (for dimod), .npz, .mat or .h5.")
    require_free(output, force)
    ising = to_ising(open_rbm(model_file, "export"))
    if is_json:
        with replacing(output) as draft:
            draft.write_text(json.dumps(ising.to_serializable()), "utf-8")
    else:
        io.write_arrays(output, {name: getattr(ising, name) for name in _ARRAYS})
    n_visible, n_hidden = ising.couplings.shape
    facts = {"output": output, "n_visible": n_visible, "n_hidden": n_hidden, "offset": ising.offset}
    finish(as_json, facts, f"Wrote {n_visible:,} visible and {n_hidden:,} hidden spins to {output}.")

"""`boltzkit demo`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from boltzkit.cli.common import AsJson, Force, Seed, Threads, finish, require_free, say

_FILES = ("digits.npz", "digits.safetensors", "filters.png", "samples.png")


def run(
    folder: Annotated[Path, Option("--output", "-o", help="The folder to write to.")] = Path("boltzkit-demo"),
    seed: Seed = 0,
    threads: Threads = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Train on bundled digits, and draw filters and samples."""
    from boltzkit import BernoulliRBM, datasets, io
    from boltzkit.cli.work.models import model_line
    from boltzkit.cli.work.scores import Scores
    from boltzkit.report import plot_filters
    from boltzkit.report.figures import drawing

    folder.mkdir(parents=True, exist_ok=True)
    data, model_file, filters, samples = paths = [folder / name for name in _FILES]
    for path in paths:
        require_free(path, force)
    digits = datasets.digits()
    shape = digits.image_shape
    say(f"Training on {len(digits.train):,} handwritten digits of 8 x 8 pixels.")
    model = BernoulliRBM(random_state=seed, n_jobs=threads, verbose=1).fit(digits.train)
    model.notes_ = {"kind": "images", "image_shape": list(shape)}
    scores = Scores.of(model, [digits.test])
    model.set_params(verbose=0).save(model_file)
    io.write_arrays(data, {"train": digits.train.reshape(-1, *shape), "test": digits.test.reshape(-1, *shape)})
    with drawing(filters, 10, 2.8) as figure:
        plot_filters(model, figure.add_subplot())
    io.write(samples, model.sample(100), image_shape=shape)
    lines = [
        f"Trained {model_line(model)}.",
        *scores.lines("held-out image"),
        f"Wrote {', '.join(_FILES)} to {folder}.",
    ]
    finish(as_json, {"files": paths, **scores.facts()}, *lines)

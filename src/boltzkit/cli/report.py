"""`boltzkit report`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from boltzkit.cli.common import AsJson, DeviceName, Force, Seed, Threads, finish, require_free, say
from boltzkit.cli.reading import DataPath, ModelPath, Reading, SkipUnseen, reads_a_file


@reads_a_file
def run(
    model_file: ModelPath,
    data: DataPath,
    reading: Reading,
    output: Annotated[Path, Option("--output", "-o", help="The page.")] = Path("report.html"),
    train: Annotated[Path | None, Option(help="The training rows, for the rival, overfitting and copying.")] = None,
    samples: Annotated[int | None, Option(min=20, max=20_000, help="Rows to draw; 1000 by default.")] = None,
    show_rows: Annotated[bool, Option("--show-rows", help="Put some real rows beside the samples.")] = False,
    skip_unseen: SkipUnseen = False,
    seed: Seed = 0,
    threads: Threads = None,
    device: DeviceName = "cpu",
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Check a model, and write the verdict and plots as a page.

    DATA holds rows that training did not see. It may also be the training file: the rows that `train` held out
    are then found again.
    """
    if output.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"The report is a web page, so end {output} in .html.")
    require_free(output, force)

    from boltzkit import diagnose
    from boltzkit.cli.work import models, splits
    from boltzkit.report import write_report

    model = models.open_rbm(model_file, "report", threads, device)
    rows = splits.find(model, data, train, reading, skip_unseen)
    say("Scoring, sampling and drawing.")
    found = diagnose(model, rows.test, rows.train, train_weight=rows.weights, n_samples=samples, random_state=seed)
    write_report(found, output, title=f"Report on {model_file.name}", about=rows.about, show_rows=show_rows)
    facts = {"output": output, "key": rows.key, "rows": rows.about, **found.as_dict()}
    finish(as_json, facts, *rows.about, "", str(found), "", f"Wrote {output}.")

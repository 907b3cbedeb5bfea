"""`boltzkit train`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from boltzkit.cli.common import AsJson, DeviceName, Force, Threads
from boltzkit.cli.reading import DataPath, Reading, reads_a_file


@reads_a_file
def run(
    data: DataPath,
    reading: Reading,
    output: Annotated[Path, Option("--output", "-o", help="The model's file, such as model.safetensors.")],
    hidden: Annotated[int | None, Option(min=1, help="Hidden units.")] = None,
    epochs: Annotated[int | None, Option(min=1, help="Passes over the data, in all.")] = None,
    max_time: Annotated[float | None, Option(help="Seconds to spend on training.")] = None,
    visible: Annotated[
        list[str] | None,
        Option(help="TYPE or COLUMN=TYPE, repeatable: bernoulli, spin, gaussian, categorical, binned or ignore."),
    ] = None,
    hidden_type: Annotated[str | None, Option(help="bernoulli (the default), spin, gaussian, relu or drelu.")] = None,
    mask: Annotated[
        Path | None, Option(help="A file of 0 and 1, hidden units by columns. Weights stay 0 where it has 0.")
    ] = None,
    no_intercept: Annotated[bool, Option("--no-intercept", help="Hold both biases at 0.")] = False,
    image_shape: Annotated[str | None, Option(help="Such as 28x20, if the rows are flattened images.")] = None,
    weigh_similar: Annotated[
        float | None,
        Option(min=0, max=1, help="Sequences that share this part of their sites, such as 0.8, count once."),
    ] = None,
    validation: Annotated[Path | None, Option(help="A file of other rows to score the model on.")] = None,
    holdout: Annotated[
        float | None, Option(min=0, max=0.9, help="The share of rows held out for that; 0.1, up to 2000 rows.")
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Go on with the run that the output holds.")] = False,
    method: Annotated[str | None, Option(help="pcd, cd, gibbs, tempering or trajectory.")] = None,
    k: Annotated[int | None, Option("--k", "-k", min=1, help="Gibbs sweeps an update.")] = None,
    chains: Annotated[int | None, Option(min=1, help="Markov chains.")] = None,
    batch_size: Annotated[int | None, Option(min=1, help="Rows an update.")] = None,
    learning_rate: Annotated[
        float | None, Option(min=0, help="The peak rate; for SGD, unless --optimizer says.")
    ] = None,
    optimizer: Annotated[str | None, Option(help="sgd or adam.")] = None,
    l1: Annotated[float | None, Option("--l1", min=0, help="The penalty on absolute weights.")] = None,
    l1_squared: Annotated[
        float | None, Option("--l1-squared", min=0, help="The penalty on each hidden unit's squared L1 norm.")
    ] = None,
    weight_decay: Annotated[float | None, Option(min=0, help="The penalty on squared weights.")] = None,
    sparsity_target: Annotated[float | None, Option(help="The wanted mean activity of the hidden units.")] = None,
    whiten: Annotated[bool, Option("--whiten", help="Decorrelate Gaussian columns first.")] = False,
    seed: Annotated[int | None, Option(min=0, help="The same seed gives the same result; 0 by default.")] = None,
    threads: Threads = None,
    device: DeviceName = "cpu",
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Train an RBM on a file, and score it on held-out rows.

    Whatever you leave out is chosen from the data.
    """
    from boltzkit.cli.work.checkpoints import Destination

    destination = Destination.of(output, resume, force)
    if output.exists() and any(path and path.exists() and output.samefile(path) for path in (data, validation)):
        raise ValueError(f"{output} is the data. Give the model a name of its own, such as model.safetensors.")
    if validation and holdout:
        raise ValueError("Give --validation or --holdout, not both.")

    from boltzkit import io
    from boltzkit.cli.work.training import Job, Setup, train

    parameters = {
        **{"n_components": hidden, "hidden": hidden_type, "whiten": whiten or None},
        **{"n_iter": epochs, "max_time": max_time, "method": method, "k": k, "n_chains": chains},
        **{"batch_size": batch_size, "learning_rate": learning_rate, "optimizer": optimizer},
        **{"mask": mask and io.read_array(mask)[0], "fit_intercept": False if no_intercept else None},
        **{"l1": l1, "l1_squared": l1_squared, "weight_decay": weight_decay, "sparsity_target": sparsity_target},
        **{"n_jobs": threads, "device": device},
    }
    given = {name: value for name, value in parameters.items() if value is not None}
    setup = Setup(list(visible or ()), image_shape, holdout, weigh_similar, seed)
    train(Job(data, reading, validation, setup, given, destination, resume, as_json))

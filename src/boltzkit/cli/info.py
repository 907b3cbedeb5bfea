"""`boltzkit info`"""

from boltzkit.cli.common import AsJson, finish
from boltzkit.cli.reading import ModelPath


def run(model_file: ModelPath, as_json: AsJson = False) -> None:
    """Show a model's columns, settings and last score."""
    from boltzkit.cli.work.description import describe
    from boltzkit.cli.work.models import open_model

    facts, lines = describe(open_model(model_file))
    finish(as_json, {"model": model_file, **facts}, f"{model_file}: {lines[0]}", *lines[1:])

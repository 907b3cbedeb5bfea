"""Where a run keeps its progress, so that an earlier model survives until the new one is complete."""

from dataclasses import dataclass
from pathlib import Path

from boltzkit.cli.common import require_free


@dataclass
class Destination:
    output: Path
    checkpoint: Path
    """The output itself, unless that would overwrite a model."""

    @classmethod
    def of(cls, output: Path, resume: bool, force: bool) -> "Destination":
        require_free(output, force or resume)
        beside = _beside(output)
        require_free(beside, force or resume)
        return cls(output, beside if output.exists() else output)

    def latest(self) -> Path:
        """The file to resume from."""
        if not (saved := [path for path in (_beside(self.output), self.output) if path.exists()]):
            raise FileNotFoundError(f"There is no {self.output} to resume from. Leave --resume out to start afresh.")
        return max(saved, key=lambda path: path.stat().st_mtime_ns)

    def tidy(self) -> None:
        _beside(self.output).unlink(missing_ok=True)


def _beside(output: Path) -> Path:
    return output.with_name(f"{output.name}.checkpoint")

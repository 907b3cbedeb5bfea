"""Where a run keeps its progress and its model, so that it overwrites no model that the user has not given up."""

import glob
import secrets
from dataclasses import dataclass
from pathlib import Path

from boltzkit.cli.common import require_free

Stamp = tuple[int, int] | None


@dataclass
class Destination:
    """A run writes only to a checkpoint of its own, which becomes the output by a rename."""

    output: Path
    checkpoint: Path
    force: bool
    found: dict[Path, Stamp]
    """The output and the earlier runs' checkpoints, as they were when this run began."""

    @classmethod
    def of(cls, output: Path, resume: bool, force: bool) -> Destination:
        require_free(output, force or resume)
        target = _behind_links(output)  # a rename cannot cross disks
        patterns = (f"{glob.escape(target.name)}.checkpoint{end}" for end in ("", "-" + "[0-9a-f]" * 8))
        earlier = [path for pattern in patterns for path in target.parent.glob(pattern)]
        found = {path: _stamp(path) for path in (output, *earlier)}
        checkpoint = target.with_name(f"{target.name}.checkpoint-{secrets.token_hex(4)}")
        for path in (*found, checkpoint):
            require_free(path, force or resume)
        return cls(output, checkpoint, force, found)

    def latest(self) -> Path:
        """The file to resume from."""
        if not (saved := {path: stamp for path, stamp in self.found.items() if stamp}):
            raise FileNotFoundError(f"There is no {self.output} to resume from. Leave --resume out to start afresh.")
        return max(saved, key=saved.__getitem__)

    def keep_unfinished(self) -> Path | None:
        """Return where the progress is: in the output, unless that would overwrite a model."""
        if not self.checkpoint.exists():
            return None
        self._drop_earlier_checkpoints()
        places = _behind_links(self.output), self.checkpoint.with_suffix(".checkpoint")
        return next((place for place in places if _move_if_free(self.checkpoint, place)), self.checkpoint)

    def publish(self) -> None:
        """Make the checkpoint the output."""
        if not _move_if_free(self.checkpoint, target := _behind_links(self.output)):
            if not self.force and _stamp(self.output) != self.found[self.output]:
                name = f"{self.output.stem}-{secrets.token_hex(4)}{self.output.suffix}"
                kept = self.checkpoint.rename(target.with_name(name))
                raise FileExistsError(
                    f"Another job wrote {self.output} during this run, so this model is in {kept}. "
                    "Give each job its own output, or pass --force."
                )
            self.checkpoint.chmod(target.stat().st_mode)
            self.checkpoint.replace(target)
        self._drop_earlier_checkpoints()

    def _drop_earlier_checkpoints(self) -> None:
        """One that has changed belongs to a job that is still running."""
        for path, stamp in self.found.items():
            if path != self.output and _stamp(path) == stamp:
                path.unlink(missing_ok=True)


def _behind_links(path: Path) -> Path:
    return path.resolve() if path.is_symlink() else path


def _stamp(path: Path) -> Stamp:
    return ((status := path.stat()).st_mtime_ns, status.st_ino) if path.exists() else None


def _move_if_free(source: Path, target: Path) -> bool:
    """Of two jobs that try to make one file, only one succeeds."""
    try:
        target.touch(exist_ok=False)
    except FileExistsError:
        return False
    source.replace(target)
    return True

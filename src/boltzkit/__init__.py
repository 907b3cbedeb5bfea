"""Restricted Boltzmann machines that are right without tuning, say how good they are, and run fast."""

import importlib
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from boltzkit.nmf.estimator import NMF
    from boltzkit.phase.align import align_phase
    from boltzkit.phase.result import PhaseRetrieval
    from boltzkit.phase.retrieve import retrieve_phase
    from boltzkit.rbm.analysis.diagnostics import Diagnosis, diagnose
    from boltzkit.rbm.analysis.ising import Ising, to_ising
    from boltzkit.rbm.classifier import RBMClassifier
    from boltzkit.rbm.estimator import RBM, BernoulliRBM, GaussianRBM
    from boltzkit.rbm.inference.partition import LogPartition
    from boltzkit.storage import ModelFileError

__version__ = "0.1.0"
__all__ = [
    "NMF",
    "RBM",
    "BernoulliRBM",
    "Diagnosis",
    "GaussianRBM",
    "Ising",
    "LogPartition",
    "ModelFileError",
    "PhaseRetrieval",
    "RBMClassifier",
    "align_phase",
    "diagnose",
    "load",
    "retrieve_phase",
    "to_ising",
]

# Imported on first use, so that the command line starts at once.
_MODELS = {
    "NMF": "nmf.estimator",
    "RBM": "rbm.estimator",
    "BernoulliRBM": "rbm.estimator",
    "GaussianRBM": "rbm.estimator",
    "RBMClassifier": "rbm.classifier",
}
_HOMES = {
    "PhaseRetrieval": "phase.result",
    "align_phase": "phase.align",
    "retrieve_phase": "phase.retrieve",
    **_MODELS,
    "Diagnosis": "rbm.analysis.diagnostics",
    "diagnose": "rbm.analysis.diagnostics",
    "Ising": "rbm.analysis.ising",
    "to_ising": "rbm.analysis.ising",
    "LogPartition": "rbm.inference.partition",
    "ModelFileError": "storage",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'boltzkit' has no attribute {name!r}")
    return getattr(importlib.import_module(f"boltzkit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote. No code in the file is ever run.

    Parameters
    ----------
    path : path

    Returns
    -------
    RBM, BernoulliRBM, GaussianRBM, RBMClassifier or NMF

    Raises
    ------
    ModelFileError
        If the file is truncated, altered, foreign or from a newer release.
    """
    from boltzkit import storage

    def migrate(kind: str, content: dict[str, Any]) -> dict[str, Any]:
        return importlib.import_module("boltzkit.rbm.format_1").migrated(content) if "RBM" in kind else content

    kind, content = storage.read(path, migrate)
    if kind not in _MODELS:
        raise storage.ModelFileError(f"{path} holds a {kind!r}, which this release does not have. Upgrade boltzkit.")
    with storage.interpreting(path):
        return __getattr__(kind)._from_content(content)

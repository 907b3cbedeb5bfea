"""Classification with one RBM over the features and the label."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import assert_all_finite, check_consistent_length, check_is_fitted, column_or_1d

from boltzkit import storage
from boltzkit.rbm import format
from boltzkit.rbm.data.choose import zero_or_one
from boltzkit.rbm.data.ranges import ROUNDING
from boltzkit.rbm.data.rows import split_weights
from boltzkit.rbm.data.table import Table
from boltzkit.rbm.estimator import RBM
from boltzkit.rbm.inference.likelihood import label_log_probabilities
from boltzkit.rbm.parameters import Auto, RBMParameters
from boltzkit.rbm.train.settings import checked

_LABEL = "(label)"


@dataclass(repr=False, eq=False)
class _JointRBM(RBM):
    """Its last column is the label."""

    discriminative_weight: float | Auto = field(default="auto", kw_only=True)


@dataclass(repr=False, eq=False)
class RBMClassifier(ClassifierMixin, RBMParameters):
    """Models features and label jointly, and predicts from the free energy of each label.

    Training maximises log p(x, y) + discriminative_weight · log p(y | x), the hybrid objective of
    Larochelle and Bengio (2008). "auto" is a tenth of the number of columns, and at least 1. With
    visible="auto", an array whose values all lie in [0, 1] gets Bernoulli units; in an array of counts,
    columns of 0 and 1 are binned.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
    rbm_ : RBM
        The joint model. Its last column holds the label's position in `classes_`.
    """

    __doc__ = (__doc__ or "") + (RBMParameters.__doc__ or "")
    discriminative_weight: float | Auto = field(default="auto", kw_only=True)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on rows X, which may have gaps, and their labels y.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)
        y : array of shape (n_rows,)
        sample_weight : array of shape (n_rows,), optional

        Returns
        -------
        self
        """
        if y is None:
            raise ValueError("RBMClassifier requires y to be passed, but the target y is None.")
        resuming = self.warm_start and hasattr(self, "rbm_")
        table, y = self._read(X) if resuming else Table(X), column_or_1d(y, warn=True)
        assert_all_finite(y, input_name="y")
        check_classification_targets(y)
        check_consistent_length(range(table.n_rows), y)
        numbers, _ = split_weights(sample_weight, len(y))
        counted = y if numbers is None else y[numbers]
        classes = self.classes_ if resuming else np.unique(counted)
        if len(unseen := np.setdiff1d(counted, classes)):
            raise ValueError(f"y has the label {unseen[0]!r}, which the first fit did not see.")
        rbm = self.rbm_ if resuming else _JointRBM()
        rbm.set_params(**{**self.get_params(), "visible": self._visible(table), "mask": self._mask()})
        try:
            rbm.fit(_with_label(table, np.searchsorted(classes, y)), sample_weight=sample_weight)
        finally:
            if rbm.__sklearn_is_fitted__():
                self._show(rbm, classes)
        return self

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """log p(label | row). Gaps are marginalised.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)

        Returns
        -------
        array of shape (n_rows, n_classes)
        """
        table = self._read(X)
        fitted, _, rows = self.rbm_._read(_with_label(table, np.zeros(table.n_rows, int)))
        self.rbm_.n_jobs = self.n_jobs
        engine = self.rbm_._engine()
        return label_log_probabilities(engine, fitted.model, fitted.mode_map_for(engine, rows), fitted.states(rows))

    def predict_proba(self, X: Any) -> np.ndarray:
        """p(label | row), in the order of `classes_`.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)

        Returns
        -------
        array of shape (n_rows, n_classes)
        """
        return np.asarray(np.exp(self.predict_log_proba(X)))

    def predict(self, X: Any) -> np.ndarray:
        """Each row's most probable label.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)

        Returns
        -------
        array of shape (n_rows,)
        """
        best = self.predict_log_proba(X).argmax(1)
        return np.asarray(self.classes_[best])

    def save(self, path: storage.PathLike) -> None:
        """Write the model to one safetensors file, as `RBM.save` does.

        Parameters
        ----------
        path : path
        """
        check_is_fitted(self)
        settings = format.settings_of(self.get_params(), checked(self.get_params()))
        classes = {"values": self.classes_.tolist(), "dtype": self.classes_.dtype.str}
        content = {"settings": settings, "classes": classes, "rbm": self.rbm_._content()}
        storage.write(path, "RBMClassifier", content)

    @classmethod
    def _from_content(cls, content: dict[str, Any]) -> Self:
        classifier = cls(**format.settings_from(content["settings"]))
        classes = np.array(content["classes"]["values"], content["classes"]["dtype"])
        classifier._show(_JointRBM._from_content(content["rbm"]), classes)
        return classifier

    def _show(self, rbm: _JointRBM, classes: np.ndarray) -> None:
        self.rbm_: _JointRBM = rbm
        self.classes_: np.ndarray = classes
        self.n_features_in_, self.n_iter_ = rbm.n_features_in_ - 1, rbm.n_iter_
        self.__dict__.pop("feature_names_in_", None)
        if hasattr(rbm, "feature_names_in_"):
            self.feature_names_in_ = rbm.feature_names_in_[:-1]

    def _read(self, X: Any) -> Table:
        check_is_fitted(self)
        names = self.rbm_._current().encoding.container.names
        return Table(X, names and names[:-1]).require_width(self.n_features_in_, "RBMClassifier")

    def _mask(self) -> np.ndarray | None:
        """Every hidden unit is joined to the label."""
        mask = checked(self.get_params())["mask"]
        return None if mask is None else np.c_[mask, np.ones(len(mask), bool)]

    def _visible(self, table: Table) -> dict[Any, str]:
        names = [table.name(column) for column in range(table.n_columns)]
        kind = self.visible
        if kind == "auto" and table.container.names is None and table.matrix is not None:
            kind = _types_of_array(table.matrix)
        label = len(names) if table.container.names is None else _LABEL
        return {**(kind if isinstance(kind, Mapping) else dict.fromkeys(names, kind)), label: "categorical"}


def _types_of_array(matrix: Any) -> str | dict[int, str]:
    """Among counts, a column may have only 0 and 1 by chance. Bins take a later 2, which Bernoulli units refuse."""
    cells = matrix.data if sparse.issparse(matrix) else matrix
    if not (np.any(cells < -ROUNDING) or np.any(cells > 1 + ROUNDING)):
        return "bernoulli"
    return "auto" if sparse.issparse(matrix) else dict.fromkeys(np.flatnonzero(zero_or_one(matrix)).tolist(), "binned")


def _with_label(table: Table, codes: np.ndarray) -> Any:
    source, codes = table.source, codes.astype(np.min_scalar_type(codes.max()))
    if table.container.library == "pandas":
        return source[table.container.names].assign(**{_LABEL: codes})
    if table.container.library == "polars":
        return source[table.container.names].with_columns(**{_LABEL: codes})
    if sparse.issparse(source):
        return sparse.hstack([source, sparse.csr_array(codes[:, None])], format="csr")
    return np.column_stack([source if table.matrix is not None else source.astype(object), codes])

"""The constructor parameters that every RBM estimator shares."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from sklearn.base import BaseEstimator

Auto = Literal["auto"]
Schedule = float | Sequence[float] | Callable[[int], float]


@dataclass(repr=False, eq=False)
class RBMParameters(BaseEstimator):
    """
    Parameters
    ----------
    n_components : int or "auto"
        Hidden units.
    visible : str or mapping
        "auto", "bernoulli", "spin", "gaussian", "categorical", "binned" or "ignore", or a mapping from
        column to one of those. Columns that the mapping leaves out are "auto".
    hidden : {"bernoulli", "spin", "gaussian", "relu", "drelu"}
        "drelu" is the double rectified unit of Tubiana, Cocco and Monasson (2019), whose shape is learned.
    mask : booleans of shape (n_components, n_columns), optional
        A weight where it is false stays exactly 0.
    fit_intercept : bool
        False holds both biases, and the centring offsets, at exactly 0.
    learn_sigma : bool
        Learn each Gaussian column's noise σ; otherwise it stays at the column's standard deviation.
    sigma_learning_rate : schedule or "auto"
        The rate for log σ. A schedule is a number, a list by epoch, or a function of the epoch.
    min_sigma : float
        The floor of σ, as a share of the column's standard deviation.
    whiten : bool
        Decorrelate complete, all-Gaussian data. The fitted parameters are then in whitened coordinates.
    method : {"auto", "pcd", "cd", "gibbs", "tempering", "trajectory"}
        Where the chains of the negative phase start.
    k : int or "auto"
        Sweeps an update.
    n_chains : int or "auto"
        Chains; with tempering, ladders of them.
    n_temperatures : int
        Rungs of each tempering ladder.
    learning_rate : schedule or "auto"
        A number is the peak rate, which `learning_rate_decay` then lowers.
    learning_rate_decay : {"auto", "linear", "inverse_sqrt", "none"}
        "auto" is linear in `fit`, inverse_sqrt in `partial_fit`, and none beside a schedule.
    batch_size : int or "auto"
    n_iter : int or "auto"
        Epochs in all.
    max_time : float or None
        Seconds for `fit`. The only setting that gives up repeatability.
    optimizer : {"auto", "sgd", "adam"}
        "auto" is SGD if `learning_rate` is given, and otherwise Adam.
    momentum : schedule
        Of SGD, or Adam's β₁.
    averaging : float
        The closing share of the plan over which the parameters are averaged.
    centering : bool
        Take steps in coordinates centred on the units' means.
    weight_decay : float
        The objective loses weight_decay / 2 times the sum of squared weights.
    l1 : float or "auto"
        The objective loses l1 times the sum of absolute weights.
    l1_squared : float or "auto"
        The objective loses l1_squared times the sum, over hidden units, of the square of their weights' L1 norm.
    sparsity_target : float or None
        The wanted mean activity of each Bernoulli hidden unit.
    sparsity_cost : float or "auto"
        The weight of the cross-entropy between that target and each unit's activity. "auto" raises it
        until the target is met.
    early_stopping : bool or "auto"
        Whether trial runs on held-out rows choose the length and the other automatic settings. With
        "auto" and a given `n_iter`, they choose only the start for real columns. False holds no rows out.
    warm_start : bool
        Let `fit` go on from the present model: to finish its plan, to lengthen it if `n_iter` has grown, and
        otherwise, on new data, with a new plan.
    device : {"cpu", "cuda", "cuda:N", "torch:cpu"}
        All but "cpu" need PyTorch. A loaded model starts on "cpu".
    distributed : bool
        Share the work between the processes of a `torch.distributed` job, which must all make the same calls.
    n_jobs : int or None
        Threads; every usable core by default. The result does not depend on it.
    random_state : int, RandomState, Generator or None
    verbose : bool
        Show a progress bar on standard error.
    """

    n_components: int | Auto = "auto"
    _: KW_ONLY
    visible: str | Mapping[Any, str] = "auto"
    hidden: str = "bernoulli"
    mask: Any = None
    fit_intercept: bool = True
    learn_sigma: bool = True
    sigma_learning_rate: Schedule | Auto = "auto"
    min_sigma: float = 0.005
    whiten: bool = False
    method: str = "auto"
    k: int | Auto = "auto"
    n_chains: int | Auto = "auto"
    n_temperatures: int = 12
    learning_rate: Schedule | Auto = "auto"
    learning_rate_decay: str = "auto"
    batch_size: int | Auto = "auto"
    n_iter: int | Auto = "auto"
    max_time: float | None = None
    optimizer: str = "auto"
    momentum: Schedule = 0.0
    averaging: float = 0.0
    centering: bool = True
    weight_decay: float = 0.0
    l1: float | Auto = "auto"
    l1_squared: float | Auto = "auto"
    sparsity_target: float | None = None
    sparsity_cost: float | Auto = "auto"
    early_stopping: bool | Auto = "auto"
    warm_start: bool = False
    device: str = "cpu"
    distributed: bool = False
    n_jobs: int | None = None
    random_state: Any = None
    verbose: int = 0

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        tags.input_tags.string = self.visible not in ("bernoulli", "spin", "gaussian")
        return tags

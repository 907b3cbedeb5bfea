"""The rows and the settings behind the format 1 files of `described.json`."""

import numpy as np
import pandas as pd

NUMBERS = np.arange(120)
BITS = (NUMBERS[:, None] * np.array([1, 3, 5, 7, 11]) % 13 < 5).astype(np.uint8)
REALS = np.c_[np.sin(NUMBERS), 50 + 9 * np.sin(NUMBERS) + 4 * np.cos(3 * NUMBERS), np.sqrt(NUMBERS)]
TABLE = pd.DataFrame(
    {
        "name": pd.Categorical([f"private {number}" for number in NUMBERS]),
        "kind": pd.Categorical.from_codes(NUMBERS % 3, ["oak", "ash", "elm"], ordered=True),
        "size": np.where(NUMBERS % 10 == 5, np.nan, REALS[:, 1].round(2)),
        "felled": BITS[:, 0] == 1,
        "fee": (NUMBERS % 4 == 0) * NUMBERS,
        "side": 2 * (NUMBERS % 2) - 1,
    }
)
# Three far-apart modes, too wide to be summed over.
PROTOTYPES = np.arange(48) % 3 == np.arange(3)[:, None]
MODES = (
    PROTOTYPES[NUMBERS % 6 // 2 * (NUMBERS % 6 != 2)] ^ ((NUMBERS[:, None] * 7 + np.arange(48) ** 2) % 23 == 0)
) * 1

CASES = {
    "bernoulli": ("BernoulliRBM", BITS, {}),
    "spin": ("RBM", 2.0 * BITS - 1, {"hidden": "spin"}),
    "gaussian": ("GaussianRBM", REALS, {"hidden": "relu", "momentum": 0.5}),
    "categorical": ("RBM", BITS + BITS[::-1], {"visible": "categorical", "hidden": "gaussian"}),
    "table": ("RBM", TABLE, {"visible": {"name": "ignore"}}),
    "stream": ("RBM", TABLE.drop(columns="name"), {"batch_size": 20}),
    "whitened": ("GaussianRBM", REALS, {"whiten": True}),
    "tempering": ("BernoulliRBM", BITS, {"method": "tempering", "n_temperatures": 3, "n_chains": 4}),
    "averaging": ("GaussianRBM", REALS, {"averaging": 0.9, "learning_rate": [0.01, 0.02]}),
    "unfinished": ("RBM", TABLE, {"visible": {"name": "ignore"}, "averaging": 0.9, "momentum": 0.5}),
    "modes": ("BernoulliRBM", MODES, {"n_components": 32, "n_iter": "auto"}),
    "given": ("BernoulliRBM", BITS, {}),
    "hybrid": ("RBMClassifier", REALS, {}),
}


def described(model, rows):
    """What users can ask of a model, without random draws."""
    if hasattr(model, "rbm_"):
        return {"chances": model.predict_log_proba(rows[:6]).tolist(), "classes": model.classes_.tolist()}
    rows = rows[:5]
    found = {name: getattr(model, name)(rows).tolist() for name in ("score_samples", "free_energy", "transform")}
    found |= {name: getattr(model, name).tolist() for name in ("intercept_visible_", "intercept_hidden_", "sigma_")}
    found |= {name: getattr(model, name) for name in ("history_", "trials_", "notes_", "unit_names_", "n_iter_")}
    if model.history_:
        found |= {name: getattr(model, name) for name in ("method_", "k_", "l1_", "learning_rate_", "batch_size_")}
        found["baseline"] = model.baseline_score_samples(rows).tolist()
    return found

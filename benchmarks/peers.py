"""The other libraries, each in float32 and through its own class interface.

They are not dependencies: pip install rbms learnergy torch
"""

from unittest import mock

import numpy as np
import torch
from sklearn.neural_network import BernoulliRBM

# rbms asks for TorchScript, which the latest PyTorch has dropped. Its functions then run uncompiled.
with mock.patch.object(torch.jit, "script", getattr(torch.jit, "script", lambda function: function), create=True):
    from rbms.bernoulli_bernoulli.classes import BBRBM
    from rbms.partition_function.ais import compute_partition_function_ais
    from rbms.potts_bernoulli.classes import PBRBM


def tensor(array):
    return torch.as_tensor(np.asarray(array, np.float32))


def sklearn_model(weights, visible_bias, hidden_bias):
    model = BernoulliRBM(weights.shape[1], random_state=0)
    model.components_ = np.asfortranarray(weights.T, np.float32)
    model.intercept_visible_, model.intercept_hidden_ = np.float32(visible_bias), np.float32(hidden_bias)
    return model


def sklearn_fit(rows, n_hidden, batch, epochs, rate=0.01):
    return BernoulliRBM(n_hidden, batch_size=batch, n_iter=epochs, learning_rate=rate, random_state=0).fit(rows)


def sklearn_sweeps(model, states, n_steps):
    for _ in range(n_steps):
        states = model.gibbs(states).astype(np.float32)


def rbms_model(weights, visible_bias, hidden_bias, device="cpu"):
    kind = BBRBM if weights.ndim == 2 else PBRBM
    return kind(*(tensor(array).to(device) for array in (weights, visible_bias, hidden_bias)))


def rbms_fit(rows, n_hidden, batch, epochs, k=1, n_chains=None, n_labels=None, rate=0.01, after_epoch=None):
    """Centred PCD with SGD, from base-rate biases. `rows` is a tensor, on the device to use."""
    if n_labels:
        means = torch.nn.functional.one_hot(rows[:5000].long(), n_labels).float().mean(0)
        bias = means.clamp(min=1e-4).log()
    else:
        bias = rows[:5000].mean(0).logit(1e-4)
    model = rbms_model(1e-4 * torch.randn(*bias.shape, n_hidden), bias.cpu(), np.zeros(n_hidden), rows.device)
    for parameter in model.parameters():
        parameter.grad = torch.zeros_like(parameter)
    optimizer = torch.optim.SGD(model.parameters(), lr=rate, maximize=True)
    chains = model.init_chains(n_chains or batch)
    with torch.no_grad():
        for _ in range(epochs):
            for numbers in torch.randperm(len(rows), device=rows.device).split(batch):
                data = model.init_chains(len(numbers), start_v=rows[numbers])
                chains = model.sample_state(chains=chains, n_steps=k)
                model.compute_gradient(data, chains, centered=True)
                optimizer.step()
            if after_epoch and after_epoch(model):
                break
    return model


def rbms_sweeps(model, states, n_steps):
    return model.sample_state(chains=model.init_chains(len(states), start_v=states), n_steps=n_steps)


def rbms_anneal(model, n_chains, n_steps):
    return compute_partition_function_ais(n_chains, n_steps + 1, model)


def learnergy_fit(rows, n_hidden, batch, epochs):
    from learnergy.models.gaussian import VarianceGaussianRBM

    model = VarianceGaussianRBM(n_visible=rows.shape[1], n_hidden=n_hidden, learning_rate=1e-3)
    model.fit(torch.utils.data.TensorDataset(rows, torch.zeros(len(rows))), batch_size=batch, epochs=epochs)

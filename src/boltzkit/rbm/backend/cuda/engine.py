"""The sweeper and the updater of array code, with their heavy parts replaced by the Triton kernels."""

import numpy as np
import triton

from boltzkit.compute.arrays import Array
from boltzkit.compute.device import Device
from boltzkit.rbm.backend.array_updater import ArrayUpdater, Rates
from boltzkit.rbm.backend.chains import VISIBLE, Chains, Sweeper, SweepPlan
from boltzkit.rbm.backend.cuda import kernels
from boltzkit.rbm.backend.cuda.products import Halves, Product, corner, launch, padded
from boltzkit.rbm.backend.update import Average, Learner, Rule
from boltzkit.rbm.model import Model
from boltzkit.rbm.units import Bernoulli, Spin

_LARGEST_HALF = kernels.LARGEST_HALF.value
_STEP_TILE, _BIAS_TILE = (32, 128), (32, 64)


def try_out(device: Device) -> None:
    """Raise if the kernels cannot run."""
    ones = device.put(np.ones((1, 1), np.float32))
    halves = Halves.of(ones)
    if Product(halves.rounded, halves, (1, 1, 1)).result().item() != 1:
        raise ArithmeticError("a trial product came out wrong")


def _has_exact_halves(model: Model) -> bool:
    """Whether float16 holds every state."""
    blocks = model.visible.blocks + model.hidden.blocks
    return all(block.values and np.array_equal(np.array(block.values, np.float16), block.values) for block in blocks)


def sweeper(model: Model, plan: SweepPlan, n_chains: int, device: Device) -> Sweeper:
    """For a model that is on the device, and does not change."""
    if "halves" not in model.prepared:
        fits = _has_exact_halves(model) and model.weights.abs().max() < _LARGEST_HALF
        model.prepared["halves"] = Halves.of(model.weights) if fits else None
    if halves := model.prepared["halves"]:
        return GpuSweeper(halves, model, plan, n_chains, device)
    return Sweeper(model, plan, n_chains, device)


class GpuSweeper(Sweeper):
    """For discrete units. A layer of bits or spins is drawn in the kernel that finds its fields."""

    def __init__(
        self, halves: Halves, model: Model, plan: SweepPlan, n_chains: int, device: Device, is_cyclic: bool = False
    ) -> None:
        sizes = model.weights.shape
        self.rooms = [padded((n_chains, size), model.weights) for size in sizes]
        self.products = [
            Product(self.rooms[1 - side], weights, (n_chains, sizes[1 - side], sizes[side]))
            for side, weights in enumerate((halves.T, halves))
        ]
        self.biases = model.visible_bias, model.hidden_bias
        self.streams = device.put(np.arange(n_chains) if plan.streams is None else plan.streams.view(np.int64))
        super().__init__(model, plan, n_chains, device, is_cyclic)
        self.advantages = device.zeros((n_chains, self.products[VISIBLE].n_tiles), np.float32)

    def _new_states(self, n_chains: int) -> Chains:
        pairs = zip(self.rooms, self.model.weights.shape, strict=True)
        return Chains._make(room[:n_chains, :size] for room, size in pairs)

    def _field(self, side: int) -> Array:
        return self.products[side].result(self.biases[side])

    def draw(self, side: int, turn: int) -> Array:
        block, *others = (self.model.visible, self.model.hidden)[side].blocks
        if others or type(block) not in (Bernoulli, Spin):
            return super().draw(side, turn)
        product, base, compares = self.products[side], self.base and self.base[side], self.compares and side == VISIBLE
        product.launch(
            kernels.draw_bits,
            *(self.rooms[side], product.stride, product.width, product.n_rows, self.biases[side]),
            *(self.key, self.clock, 2 * turn + side, self.streams),
            *(base, self.betas, self.place, turn + side, self.ladder),
            *(self.known if side == VISIBLE else None, self.advantages if compares else None),
            *(block.values[0], 0 if base is None else base.ndim),
        )
        return self.advantages.sum(1) if compares else None


class GpuUpdater(ArrayUpdater):
    def __init__(self, learner: Learner, rule: Rule, device: Device, average: Average | None = None) -> None:
        super().__init__(learner, rule, device, average)
        weights = self.learner.model.weights
        self.halves = Halves(padded(weights.shape, weights)) if _has_exact_halves(learner.model) else None
        self.tiles = [triton.cdiv(size, length) for size, length in zip(weights.shape, _STEP_TILE, strict=True)]
        self.shifts = tuple(
            device.zeros(shape, np.float32) for shape in zip(self.tiles[::-1], weights.shape, strict=True)
        )
        self.rooms: dict[tuple[str, int], Array] = {}

    def begin(self) -> None:
        super().begin()
        if self.halves:
            weights = self.learner.model.weights
            corner(self.halves.rounded, weights)[...] = weights.clip(-_LARGEST_HALF, _LARGEST_HALF)

    def _new_sweeper(self, plan: SweepPlan) -> Sweeper:
        if not self.halves:
            return super()._new_sweeper(plan)
        return GpuSweeper(self.halves, self.learner.model, plan, self.n_chains, self.device, is_cyclic=True)

    def _halved(self, name: str, matrix: Array) -> Array:
        if (name, len(matrix)) not in self.rooms:
            self.rooms[name, len(matrix)] = padded(matrix.shape, matrix)
        corner(room := self.rooms[name, len(matrix)], matrix)[...] = matrix
        return room

    def _hidden_field(self, visible: Array) -> Array:
        if not self.halves:
            return super()._hidden_field(visible)
        model = self.learner.model
        shape = len(visible), *model.weights.shape
        return Product(self._halved("visible", visible), self.halves, shape).result(model.hidden_bias)

    def _correlation(self, visible: Array, pull: Array) -> Array:
        """`_hidden_field` has just halved these states. The pull is scaled to near 1, where float16 is at its best."""
        if not self.halves or self.rule.sparsity_cost:  # that penalty's pull has no bound
            return super()._correlation(visible, pull)
        scale = 2.0 ** int(np.log2(self.rule.batch_size / (1 + self.rule.discriminative_weight)))
        operands = self.rooms["visible", len(visible)].T, Halves(self._halved("pull", pull * scale))
        return Product(*operands, (visible.shape[1], *pull.shape)).result(scale=1 / scale)

    def _step(self, gradients: dict[str, Array], rates: Rates) -> None:
        learner, weights, rule = self.learner, self.learner.model.weights, self.rule
        biases, halves = ("visible_bias", "hidden_bias"), self.halves and self.halves.rounded

        def moving(name: str) -> tuple[Array, Array, Array]:
            return learner.model.parameters[name], learner.velocities.get(name), learner.squares.get(name)

        launch(
            kernels.step_weights,
            self.tiles[0] * self.tiles[1],
            *(*moving("weights"), *weights.shape, self.tiles[1], gradients["weights"], gradients["weights"].stride(0)),
            *(halves, 0 if halves is None else halves.stride(0), tuple(gradients[name] for name in biases)),
            *((learner.visible_offset, learner.activity), self.shifts, rates.rate, rule.weight_decay),
            *(self._l1(rates), int(rule.has_l1_squared), learner.mask, float(rule.centering), *_STEP_TILE),
        )
        for name, shifts in zip(biases, self.shifts, strict=True) if rule.fit_intercept else ():
            n_shifts, size = shifts.shape
            arguments = *moving(name), size, gradients[name], shifts, n_shifts, rates.rate, *_BIAS_TILE
            launch(kernels.step_bias, triton.cdiv(size, _BIAS_TILE[0]), *arguments)

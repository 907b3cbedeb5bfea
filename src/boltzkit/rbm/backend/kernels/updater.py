"""Makes a whole run of updates inside one kernel, which a team of threads enters together.

An update has four phases: sample (by groups of rows), weigh (by hidden units), learn (by blocks of
visible units) and the hidden biases. Where processes sum their gradients, the kernel is left for that
halfway through the third.
"""

import math
from typing import Any

import numpy as np

from boltzkit.compute.jit import kernel, subroutine
from boltzkit.compute.product import PANEL, accept_rows, multiply, new_operand, padded, read_row, round_up
from boltzkit.compute.simd import LANES, load, store
from boltzkit.compute.team import claim, end_phase, new_board
from boltzkit.compute.threads import run_team
from boltzkit.compute.vector_math import exp, subkey
from boltzkit.rbm.backend.kernels import learn
from boltzkit.rbm.backend.kernels.draw import draw_rival, hidden_means
from boltzkit.rbm.backend.kernels.layout import mirror, new_ledger, new_sheet, sides, source_of
from boltzkit.rbm.backend.kernels.learn import (
    CORRECTION,
    GRADIENT,
    LOG_SIGMA,
    SCALE,
    Memory,
    Scratch,
    find_gradient,
    measure_weights,
    step_block,
    step_hidden,
    weigh_hidden,
    weigh_own,
)
from boltzkit.rbm.backend.kernels.sweep import redraw, sweep
from boltzkit.rbm.backend.kernels.whiten import (
    OF_BIAS,
    OF_OFFSET,
    find_correction,
    new_whitener,
    project,
    project_gradient,
)
from boltzkit.rbm.backend.update import Average, Learner, Rule, Run

_SAMPLE, _WEIGH, _LEARN, _FINISH = range(4)
_GROUP = 64
_WORK_WORTH_A_THREAD = 8_000_000  # weights times rows, an update; cores can be 250 ns apart


@subroutine
def _take_rows(run: Any, step: int, place: int, v: Any, first: int, last: int, table: Any) -> None:
    """Put rows of the batch on the sheet, from number `place` on. Past the batch's end, its rows repeat."""
    byte_rows, float_rows, order, starts = run[:4]
    for row in range(first, last):
        number = order[starts[step] + (place + row - first) % (starts[step + 1] - starts[step])]
        if len(byte_rows):
            read_row(byte_rows, number, v.states, row)
        else:
            read_row(float_rows, number, v.states, row)
            for column in range(0, v.states.width, LANES):  # only floats can be Gaussian
                at = (row, column)
                store(v.states.incoming, at, load(v.states.incoming, at) * load(table, (SCALE, column)))
    accept_rows(v.states, first, last)


@subroutine
def _sample_group(
    visible: Any,
    hidden: Any,
    v: Any,
    h: Any,
    ledger: Any,
    memory: Any,
    rule: Any,
    run: Any,
    step: int,
    group: int,
    groups: int,
) -> None:
    """Find the hidden means of a share of the batch, and advance a share of the chains."""
    starts, betas, ladder, run_key, first_step = run[3:]
    key, size, count = subkey(run_key, first_step + step), rule.batch_size, starts[step + 1] - starts[step]
    first, last = size * group // groups, size * (group + 1) // groups
    _take_rows(run, step, first, v, first, last, memory.visible)
    multiply(v.states, first, last, visible.weights, h.states.width, h.inputs)
    hidden_means(hidden, h, memory.members, first, last, memory.pull)
    for row in range(first, last):
        memory.shares[row] = (row < count) * (1 + rule.discriminative_weight) / size
        if rule.discriminative_weight:
            member, rival = len(memory.pull) - size + row, len(ledger.swaps) + row
            draw_rival(visible, hidden, v, h, row, rival, subkey(key, -1 - row))
            hidden_means(hidden, h, memory.members, member, member + 1, memory.pull)
            memory.shares[member] = (row < count) * -rule.discriminative_weight / size
    project(memory.whitener, v.states, first, last)
    if rule.discriminative_weight:
        project(memory.whitener, v.states, len(ledger.swaps) + first, len(ledger.swaps) + last)

    negatives = (len(ledger.swaps) - size) // len(ladder)
    first, last = negatives * group // groups, negatives * (group + 1) // groups
    bottom, top = size + first * len(ladder), size + last * len(ladder)
    if rule.from_batch:
        for row in range(first, last):
            for column in range(0, h.states.width, LANES):
                store(h.inputs, (size + row, column), load(h.inputs, (row, column)))
        redraw(hidden, h, ledger, bottom, top, ladder, betas[0], subkey(key, step - step), step < 0)
    if rule.chain_lifetime:  # each update restarts the next stretch of chains
        turn, lifetime = -(first_step + step) % rule.chain_lifetime, rule.chain_lifetime
        start = max(bottom, size - (-turn * negatives // lifetime))
        stop = max(start, min(top, size - (-(turn + 1) * negatives // lifetime)))
        _take_rows(run, step, start - size, v, start, stop, memory.visible)
        multiply(v.states, start, stop, visible.weights, h.states.width, h.inputs)
        redraw(hidden, h, ledger, start, stop, ladder, betas[0], subkey(key, step - step), step < 0)
    sweep(visible, hidden, v, h, ledger, bottom, top, betas, ladder, key)
    project(memory.whitener, v.states, bottom, top)
    hidden_means(hidden, h, memory.members, size + first, size + last, memory.pull)
    for member in range(size + first, size + last):
        memory.shares[member] = -((member - size < count) if rule.from_batch else count / negatives) / size


@kernel
def _make_updates(
    visible: Any,
    hidden: Any,
    v: Any,
    h: Any,
    ledger: Any,
    memory: Any,
    rule: Any,
    run: Any,
    rates: Any,
    tasks: Any,
    board: Any,
    scratch: Any,
    member: int,
    team: int,
) -> None:
    width, vectors, total = h.states.width, len(hidden.weights) // LANES, 0
    for step in range(len(rates)):
        now = rates[step, 0], rates[step, 1], rates[step, 2], rates[step, 3], rates[step, 4]
        for phase in range(len(tasks)):
            count, finished = tasks[phase], 0
            for turn in range(count):
                task = (turn + member * count // team) % count  # the same tasks each time keep caches warm
                if not claim(board, task, step * len(tasks) + phase + 1):
                    continue
                if phase == _SAMPLE:
                    _sample_group(visible, hidden, v, h, ledger, memory, rule, run, step, task, count)
                elif phase == _WEIGH:
                    first, last = vectors * task // count * LANES, vectors * (task + 1) // count * LANES
                    weigh_hidden(memory, rule, first, last, run[3][step + 1] - run[3][step])
                    project_gradient(memory.whitener, memory, memory.hidden[GRADIENT], first, last)
                    if len(hidden.own):
                        weigh_own(hidden, h, memory, first, last)
                    if rule.has_l1_squared:
                        measure_weights(visible.weights, memory, first, last)
                elif phase == _LEARN:
                    first = task * len(scratch.gradient)
                    last = min(first + len(scratch.gradient), v.states.width)
                    gradient = memory.gradient[first:] if len(memory.gradient) else scratch.gradient
                    if tasks[_SAMPLE]:
                        find_gradient(visible, v, memory, scratch.columns, gradient, first, last, width)
                    if tasks[_FINISH]:
                        if len(scratch.correction):
                            find_correction(memory.whitener, scratch, memory.visible[CORRECTION], first, last, width)
                        gradients = gradient, scratch.correction
                        step_block(visible, hidden, memory, rule, gradients, task, first, last, width, now)
                else:
                    step_hidden(hidden, memory, rule, width, now)
                finished += 1
            total += count
            end_phase(board, finished, total)


@kernel
def _begin(visible: Any, hidden: Any, h: Any, memory: Any, first: int) -> None:
    """Catch up with whatever array code did to the parameters and the chains."""
    mirror(visible.weights, hidden.weights, memory.numbers, first - first, len(visible.weights))
    for unit in range(0, len(visible.weights), LANES):
        store(memory.visible, (SCALE, unit), exp(0.0 - load(memory.visible, (LOG_SIGMA, unit))))
    for row in range(first, len(h.inputs)):
        for column in range(0, h.states.width, LANES):
            store(h.states.incoming, (row, column), load(h.states.values, (row, column)))
    accept_rows(h.states, first, len(h.inputs))


class KernelUpdater:
    """The counterpart of `ArrayUpdater`. It moves the learner's arrays into its own padded ones."""

    def __init__(self, learner: Learner, rule: Rule, rungs: int, threads: int, average: Average | None) -> None:
        self.learner, self.rule, self.threads, self.average = learner, rule, threads, average
        n_visible, n_hidden = learner.model.weights.shape
        size = rule.batch_size
        chains = size if rule.from_batch else len(learner.chains)
        rivals = size if rule.discriminative_weight else 0
        count, rows = size + chains // rungs + rivals, size + chains + rivals
        self.sides = sides(learner.model)
        # One more row, of zeros, pads the list of members to whole vectors.
        self.sheets = new_sheet(rows + 1, n_visible), new_sheet(rows, n_hidden)
        self.ledger = new_ledger(size + chains)
        members = np.full(round_up(count, LANES), rows)
        members[:count] = np.r_[:size, size + rungs - 1 : size + chains : rungs, size + chains : rows]
        self.block = LANES * (1 if count <= 64 else 2 if n_visible <= 256 or count <= 400 else 4)
        self.block = max(self.block, round_up(n_visible // 256, LANES))
        whitener = new_whitener(learner.damped_axes, rows, n_hidden)
        # These carry the vectors in the same message.
        spare_rows = math.ceil(2 * n_visible / n_hidden) + 3 + len(self.sides[1].own) + len(whitener.of_weights)
        self.memory = Memory(
            visible=padded(learn.TABLE_ROWS, n_visible),
            hidden=padded(learn.TABLE_ROWS, n_hidden),
            own=padded(learn.OWN_ROWS * len(self.sides[1].own), n_hidden),
            mask=padded(0 if learner.mask is None else n_visible, n_hidden),
            velocity=padded(n_visible * rule.has_momentum, n_hidden),
            square=padded(n_visible * rule.adam, n_hidden),
            members=members,
            pull=padded(count, n_hidden),
            shares=np.zeros(count, np.float32),
            shifts=padded(math.ceil(n_visible / self.block), n_hidden),
            numbers=np.arange(round_up(n_visible, LANES)),
            gradient=padded(n_visible + spare_rows if average else 0, n_hidden),
            whitener=whitener,
        )
        self.memory.visible[learn.IS_GAUSSIAN, learner.model.visible.continuous] = 1
        self.scratches: list[Scratch] = []
        self._adopt(learner)

    def _adopt(self, learner: Learner) -> None:
        def moved(array: np.ndarray, home: np.ndarray) -> np.ndarray:
            view = home[tuple(map(slice, array.shape))]
            view[...] = array
            return view

        (visible, hidden), memory, model = self.sides, self.memory, learner.model
        homes = {  # of each parameter, its velocity, its square and its floor
            "weights": (visible.weights, memory.velocity, memory.square),
            "visible_bias": (visible.bias, *memory.visible[:2]),
            "hidden_bias": (hidden.bias, *memory.hidden[:2]),
        }
        for name, own in model.visible.own.items():
            homes[f"visible.{name}"] = tuple(memory.visible[LOG_SIGMA : learn.LEAST_LOG_SIGMA + 1, own.span])
        for number, name in enumerate(model.hidden.own):
            homes[f"hidden.{name}"] = (hidden.own[number], *memory.own[learn.OWN_ROWS * number :][:3])
        parameters = dict(model.parameters)
        for role, arrays in enumerate((parameters, learner.velocities, learner.squares, learner.floors)):
            arrays.update({name: moved(array, homes[name][role]) for name, array in arrays.items()})
        learner.model = model.with_parameters(parameters)
        learner.visible_offset = moved(learner.visible_offset, memory.visible[learn.OFFSET])
        learner.activity = moved(learner.activity, memory.hidden[learn.ACTIVITY])
        learner.chains = moved(learner.chains, self.sheets[1].states.values[self.rule.batch_size :])
        if learner.mask is not None:
            learner.mask = moved(learner.mask, memory.mask)
        if learner.damped_axes is not None:
            moved(learner.damped_axes.T, memory.whitener.axes)

    def begin(self) -> None:
        self.ledger.swaps[:] = 0
        if (axes := self.learner.damped_axes) is not None:
            self.memory.whitener.vectors[OF_OFFSET, : len(axes)] = np.sum(axes * self.learner.visible_offset, axis=1)
        _begin(*self.sides, self.sheets[1], self.memory, self.rule.batch_size)

    def end(self) -> np.ndarray:
        """Return the chains' summed swap probabilities."""
        return self.ledger.swaps[self.rule.batch_size :].copy()

    def run(self, run: Run) -> None:
        memory, rule, size = self.memory, self.rule.during(run), self.rule.batch_size
        n_visible, n_hidden = self.learner.model.weights.shape
        chains = len(self.ledger.swaps) - size
        work = (n_visible + 64) * (n_hidden + 64) * (size + chains * (len(run.betas) - 1) + 50)
        team = max(1, min(self.threads, work // _WORK_WORTH_A_THREAD))
        while len(self.scratches) < team:
            rank = len(memory.whitener.of_weights)
            for_gradient = new_operand(self.block, len(memory.pull)), padded(self.block, n_hidden)
            for_whitening = new_operand(self.block, rank), padded(self.block * bool(rank), n_hidden)
            self.scratches.append(Scratch(*for_gradient, *for_whitening))
        groups = round_up(math.ceil(max(size, chains) / _GROUP), team)
        tasks = np.array([groups, min(team, math.ceil(n_hidden / LANES)), len(memory.shifts), 1])

        for sheet, base in zip(self.sheets, run.base, strict=True):
            sheet.base[0, : len(base)] = base
        rates = np.array(run.rates, np.float32, order="C")

        def launch(first: int, last: int, tasks: np.ndarray) -> None:
            batches = (*source_of(run.rows), run.order, run.starts[first:])
            packed = (*batches, run.betas, run.ladder, np.uint64(run.key), run.first_step + first)
            board = new_board(tasks.max())
            shared = *self.sides, *self.sheets, self.ledger, memory, rule, packed, rates[first:last], tasks, board
            run_team(lambda member: _make_updates(*shared, self.scratches[member], member, team), team)

        if self.average is None:
            return launch(0, len(rates), tasks)
        for step in range(len(rates)):
            launch(step, step + 1, tasks * [1, 1, 1, 0])
            self._average_statistics(self.average)
            launch(step, step + 1, tasks * [0, 0, 1, 1])

    def _average_statistics(self, average: Average) -> None:
        memory, (n_visible, n_hidden) = self.memory, self.learner.model.weights.shape
        vectors = [memory.visible[row, :n_visible] for row in (learn.GRADIENT, learn.SIGMA_GRADIENT)]
        vectors += [memory.hidden[row, :n_hidden] for row in (learn.GRADIENT, learn.BATCH_ACTIVITY)]
        vectors += list(memory.own[learn.GRADIENT :: learn.OWN_ROWS, :n_hidden])
        vectors += [*memory.whitener.of_weights[:, :n_hidden], memory.whitener.vectors[OF_BIAS, :PANEL]]
        ends = np.cumsum(list(map(len, vectors)))
        tail = memory.gradient[n_visible:].reshape(-1)[: ends[-1]]
        np.concatenate(vectors, out=tail)
        average(memory.gradient)
        for vector, part in zip(vectors, np.split(tail, ends[:-1]), strict=True):
            vector[:] = part

"""Rewards that depend on how a text's group is faring: the worst group's accuracy, and gaps in error rates.

A *cell* is the texts of one group with one true answer, so accuracy in a cell is a true positive or true negative
rate. A batch is too small to show these rates, so each is followed over the steps, and sets how much more a
right answer in its cell is worth. That weight is the derivative of the reward for the group.
"""

import numpy as np
import torch
from torch import Tensor, nn

from evenhand.text.columns import UNKNOWN
from evenhand.text.settings import DebiasSettings
from evenhand.text.training.examples import GENERATED, Examples

# A cell with fewer rows is pooled with the other small ones, or the model would learn its few texts by heart.
SMALLEST_CELL = 20
# A cell's rate is a mean over about this many of its latest texts.
MEMORY = 30
# Cells this near the worst share its reward, and a gap this small is only partly penalised.
SOFTNESS = 0.1
DRO_STEP = 0.01


def cells_of(group: np.ndarray, label: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The cell of each text and question, or -1. Also each cell's question and true answer."""
    group, question = np.broadcast_arrays(group[:, None], np.arange(label.shape[1]))
    counted = (group != GENERATED) & (label != UNKNOWN)
    keys = np.column_stack([question[counted], label[counted], group[counted]])
    _, first_cell, sizes = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
    keys[sizes[first_cell] < SMALLEST_CELL, 2] = -1
    described, cell = np.unique(keys, axis=0, return_inverse=True)
    cells = np.full(label.shape, -1)
    cells[counted] = cell
    return cells, described[:, :2]


def drawn_by_cell(examples: Examples, evenly: float, rng: np.random.Generator) -> Examples:
    """As many texts, of which this share is drawn evenly over the cells, with repeats.

    Weights alone would do little for a rare cell: it is in few batches, and a batch's gradient is clipped.
    """
    cells, _ = cells_of(examples.group, examples.label)
    rarity = np.where(cells >= 0, 1 / np.bincount(cells[cells >= 0])[cells], 0).sum(axis=1)
    count = round(evenly * len(examples))
    drawn = np.concatenate(
        [rng.choice(len(examples), count, p=rarity / rarity.sum()), rng.permutation(len(examples))[count:]]
    )
    return examples.take(drawn)


class _ByCell(nn.Module):
    """A module, so that a checkpoint can hold its state."""

    def __init__(self, group: np.ndarray, label: np.ndarray) -> None:
        super().__init__()
        cells, self.described = cells_of(group, label)
        self.cells = torch.tensor(cells)
        self.shares = torch.bincount(self.cells[self.cells >= 0]) / int((cells >= 0).sum())

    def _totals(self, rows: np.ndarray, values: Tensor) -> tuple[Tensor, Tensor]:
        """For each cell: the sum of the values, which are by text and question, and their number."""
        cells, size = self.cells[rows], len(self.shares)
        counted = cells >= 0
        sums = torch.zeros(size).index_add(0, cells[counted], values.detach().cpu()[counted])
        return sums, torch.bincount(cells[counted], minlength=size)

    def _spread(self, rows: np.ndarray, of_cell: Tensor, otherwise: float) -> Tensor:
        return torch.where(self.cells[rows] >= 0, of_cell[self.cells[rows]], otherwise)


class GroupRewards(_ByCell):
    """`right` has each text's chance of a right answer at the start. `positive` is each question's positive answer."""

    rates: Tensor

    def __init__(
        self, group: np.ndarray, label: np.ndarray, right: Tensor, positive: int | None, settings: DebiasSettings
    ) -> None:
        super().__init__(group, label)
        sums, counts = self._totals(np.arange(len(group)), right)
        self.register_buffer("rates", sums / counts)
        self._worst_group = settings.worst_group
        self._alike = torch.tensor((self.described[:, None] == self.described).all(axis=-1))
        is_positive = torch.tensor(self.described[:, 1] == positive)
        # Where no class is the positive one, a miss in one class is a false positive in another.
        self._gap_weights = torch.where(is_positive, settings.tpr_gap, settings.fpr_gap)
        if positive is None:
            self._gap_weights = torch.full_like(self.shares, settings.tpr_gap + settings.fpr_gap)

    def extra(self, rows: np.ndarray, right: Tensor) -> Tensor:
        """What a right answer earns on top of its class's reward, by text and question."""
        for_worst = torch.softmax(-self.rates / SOFTNESS, dim=0)
        # A gap is the soft maximum less the soft minimum, among the cells with the same true answer.
        # It is only ever closed from below: a wrong answer for the best served group earns nothing.
        lowest, highest = (
            torch.where(self._alike, sign * self.rates / SOFTNESS, -torch.inf).softmax(dim=1).diagonal()
            for sign in (-1, 1)
        )
        questions = self.cells.shape[1]
        of_cell = self._worst_group * for_worst + self._gap_weights * (lowest - highest).clamp(min=0) / questions
        sums, counts = self._totals(rows, right)
        self.rates += (sums - counts * self.rates) / counts.clamp(min=MEMORY)
        return self._spread(rows, of_cell / self.shares, 0.0).to(right.device)


class GroupDro(_ByCell):
    """Group DRO (Sagawa et al. 2020), a peer: an adversary moves weight to the cells with the highest loss."""

    log_weights: Tensor
    losses: Tensor

    def __init__(self, group: np.ndarray, label: np.ndarray) -> None:
        super().__init__(group, label)
        self.register_buffer("log_weights", torch.zeros_like(self.shares))
        self.register_buffer("losses", torch.zeros_like(self.shares))

    def weights(self, rows: np.ndarray, losses: Tensor) -> Tensor:
        """A cell that is not in this batch keeps its latest loss, so that rare cells are not passed over."""
        sums, counts = self._totals(rows, losses)
        self.losses.copy_(torch.where(counts > 0, sums / counts.clamp(min=1), self.losses))
        self.log_weights += DRO_STEP * self.losses
        return self._spread(rows, self.log_weights.softmax(0) / self.shares, 1.0).to(losses.device)

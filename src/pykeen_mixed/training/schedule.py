"""A schedule for Adagrad."""

from torch import Tensor
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler


class RampLR(LRScheduler):
    """After e epochs, the rate times √(e + 1) · (1 − e / T_max).

    Adagrad's own steps shrink as 1/√e, so under a plain decay a short run takes nearly all of its way in the first
    epoch. The root undoes that, and leaves steps that fall linearly to zero.
    """

    def __init__(self, optimizer: Optimizer, T_max: int) -> None:
        self.T_max = T_max
        super().__init__(optimizer)

    def get_lr(self) -> list[float | Tensor]:
        factor = (self.last_epoch + 1) ** 0.5 * max(0.0, 1 - self.last_epoch / self.T_max)
        return [factor * rate for rate in self.base_lrs]

import torch
from torch import Tensor
from torch.nn import functional


def logistic(x: Tensor, labels: Tensor, pos_weight: float, decay: float) -> tuple[Tensor, Tensor]:
    """Logistic regression: a bias and weights. `pos_weight`: the weight of the positive class."""
    centre, spread = x.mean(0), x.std(0, correction=0) + 1e-3
    x, labels = functional.pad((x - centre) / spread, (1, 0), value=1.0), labels.to(x)
    fitted = x.new_zeros(x.shape[1], requires_grad=True)
    optimizer = torch.optim.LBFGS([fitted], max_iter=100, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        total = functional.binary_cross_entropy_with_logits(
            x @ fitted, labels, pos_weight=x.new_tensor(pos_weight)
        )
        total = total + decay * fitted[1:].square().sum()
        torch.autograd.backward(total)
        return total

    optimizer.step(loss)
    weights = fitted.detach()[1:] / spread
    return fitted.detach()[0] - weights @ centre, weights

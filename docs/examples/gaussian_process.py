"""Fit a batch of Gaussian processes in PyTorch, with chol inside an autograd function."""

import torch

import chol


class NegativeLogLikelihood(torch.autograd.Function):
    """(y^T K^-1 y + log det K) / 2 for each symmetric K in a batch."""

    @staticmethod
    def forward(ctx, covariance, y):
        factor = chol.cholesky(covariance.detach())
        alpha = chol.solve(factor, y.detach()[..., None])
        ctx.save_for_backward(factor, alpha)
        return (y * alpha[..., 0]).sum(-1) / 2 + factor.diagonal(0, -2, -1).log().sum(-1)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, gradient):
        factor, alpha = ctx.saved_tensors
        by_covariance = (chol.inverse(factor) - alpha @ alpha.mT) / 2
        return gradient[..., None, None] * by_covariance, gradient[..., None] * alpha[..., 0]


def loss(log_parameters, x, y):
    length, noise = log_parameters.exp()[..., None, None]
    covariance = torch.exp(-(((x[:, None] - x) / length) ** 2) / 2) + noise**2 * torch.eye(len(x)).to(x)
    return NegativeLogLikelihood.apply(covariance, y)


def fit(device, processes=64, points=48, true_noise=0.1):
    """Fit each process's length scale and noise, and return the median noise."""
    torch.manual_seed(0)
    x = torch.linspace(0, 6, points, dtype=torch.float64, device=device)
    y = torch.sin(x + torch.arange(processes).to(x)[:, None])
    y += true_noise * torch.randn_like(y)
    log_parameters = torch.zeros(2, processes).to(x).requires_grad_()

    few = (log_parameters[:, :2].detach().requires_grad_(), x[:8], y[:2, :8].clone().requires_grad_())
    torch.autograd.gradcheck(loss, few)

    optimizer = torch.optim.Adam([log_parameters], lr=0.1)
    for _ in range(100):
        optimizer.zero_grad()
        loss(log_parameters, x, y).sum().backward()
        optimizer.step()
    return log_parameters[1].exp().median().item()


if __name__ == "__main__":
    print(f"fitted noise: {fit('cuda' if torch.cuda.is_available() else 'cpu'):.3f} (true: 0.1)")

"""Fit a batch of Gaussian processes in PyTorch, by the gradient of chol's log-density."""

import torch

import chol


def loss(log_parameters, x, y):
    length, noise = log_parameters.exp()[..., None, None]
    covariance = torch.exp(-(((x[:, None] - x) / length) ** 2) / 2) + noise**2 * torch.eye(len(x)).to(x)
    return -chol.gaussian_log_density(covariance, y)


def fit(device, processes=64, points=48, true_noise=0.1):
    """Fit each process's length scale and noise, and return the median noise."""
    torch.manual_seed(0)
    x = torch.linspace(0, 6, points, dtype=torch.float64, device=device)
    y = torch.sin(x + torch.arange(processes).to(x)[:, None])
    y += true_noise * torch.randn_like(y)
    log_parameters = torch.zeros(2, processes).to(x).requires_grad_()

    optimizer = torch.optim.Adam([log_parameters], lr=0.1)
    for _ in range(100):
        optimizer.zero_grad()
        loss(log_parameters, x, y).sum().backward()
        optimizer.step()
    return log_parameters[1].exp().median().item()


if __name__ == "__main__":
    print(f"fitted noise: {fit('cuda' if torch.cuda.is_available() else 'cpu'):.3f} (true: 0.1)")

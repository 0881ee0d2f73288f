"""Drives torch's L-BFGS so that it evaluates a costly objective as seldom as it can."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

# Progress is judged over this many steps, because single ones vary much.
_STEPS = 4
MAX_STEPS = 10_000


def minimise(
    evaluate: Callable[[Tensor], tuple[Tensor, Tensor]],
    start: Tensor,
    first_step: float,
    tolerance: float,
    max_steps: int = MAX_STEPS,
) -> Tensor:
    """The position at which steps lower a positive objective by less than ``tolerance`` of it.

    Args:
        evaluate: Gives the objective and its gradient.
        start: The first position.
        first_step: The multiple of the gradient to try first.
        tolerance: A share of the objective, for each step.
        max_steps: The limit on L-BFGS steps.

    Raises:
        ValueError: The objective overflows, or has not converged after ``max_steps`` steps.
    """
    position, seen = start.clone(), start.clone()

    def evaluate_finite(point: Tensor) -> tuple[Tensor, Tensor]:
        objective, derivative = evaluate(point)
        if not math.isfinite(objective + derivative.abs().sum()):
            raise ValueError("the objective overflows; lower cost, or scale the features down")
        return objective, derivative

    value, gradient = evaluate_finite(position)

    def closure() -> Tensor:
        # Each call of `step` begins by evaluating the position at which the last one ended.
        nonlocal value, gradient
        if not torch.equal(position, seen):
            value, gradient = evaluate_finite(seen.copy_(position))
        position.grad = gradient
        return value

    # Torch divides its first step by the gradient's 1-norm, and would search long to undo that.
    first = first_step * max(float(gradient.abs().sum()), 1)
    optimizer = torch.optim.LBFGS(
        [position], first, max_iter=1, max_eval=25, history_size=8, line_search_fn="strong_wolfe"
    )
    values = [float(value)]
    while len(values) <= _STEPS or values[-1 - _STEPS] > values[-1] * (1 + _STEPS * tolerance):
        if len(values) > max_steps:
            raise ValueError(
                f"L-BFGS did not reach {tolerance=} within {max_steps=}; raise either, lower cost, "
                "or standardize the features"
            )
        optimizer.step(closure)
        optimizer.param_groups[0]["lr"] = 1
        values.append(float(closure()))
    return position

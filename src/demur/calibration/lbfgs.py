"""Limited-memory BFGS (Nocedal and Wright, 2006, algorithm 7.4) for a convex loss.

scipy's cannot start from a guess at the inverse Hessian, which saves most of the passes here.
"""

from collections import deque
from collections.abc import Callable

from demur.statistics.arrays import Floats
from demur.statistics.runs import dot

MEMORY = 8
MOST_STEPS = 300
SUFFICIENT_DECREASE = 1e-4
SHORTEST_STEP = 1e-6
Guess = Callable[[Floats], Floats]


def _newton_step(gradient: Floats, history: deque[tuple[Floats, Floats]], guess: Guess) -> Floats:
    """The two-loop recursion. `history` holds each move and the change of gradient over it."""
    step, weights = gradient.copy(), []
    for move, change in reversed(history):
        weights.append(dot(move, step) / dot(move, change))
        step -= weights[-1] * change
    step = guess(step)
    if history:
        move, change = history[-1]
        step *= dot(move, change) / dot(change, guess(change))
    for move, change in history:
        step += (weights.pop() - dot(change, step) / dot(move, change)) * move
    return step


def minimise(
    objective: Callable[[Floats], tuple[float, Floats]], start: Floats, guess: Guess, gain: float
) -> Floats:
    """Stop when a Newton step promises less than `gain`, or rounding hides any further one."""
    point, history = start, deque[tuple[Floats, Floats]](maxlen=MEMORY)
    loss, gradient = objective(point)
    for _ in range(MOST_STEPS):
        step, length = _newton_step(gradient, history, guess), 1.0
        if (slope := dot(gradient, step)) / 2 < gain:
            break
        while True:
            new_loss, new_gradient = objective(point - length * step)
            if new_loss <= loss - SUFFICIENT_DECREASE * length * slope:
                break
            if (length := length / 4) < SHORTEST_STEP:
                return point
        move, change = -length * step, new_gradient - gradient
        if dot(move, change) > 0:
            history.append((move, change))
        point, loss, gradient = point + move, new_loss, new_gradient
    return point

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

from carfluent_ros.learning.svm.solver import Solver
from carfluent_ros.learning.svm.weights import Block, Layout

COST = 0.7


def problem(seed):
    """Five examples with three rivals each; one weight is fixed and one has a floor."""
    rng = np.random.default_rng(seed)
    block = Block(rng.uniform(0, 1, 4), (1, 0.5, 0, 2), (-np.inf, -np.inf, -np.inf, 0))
    return (
        Layout({"all": block}),
        rng.normal(size=(5, 4)),
        rng.normal(size=(5, 3, 4)),
        rng.uniform(0, 3, (5, 3)),
    )


def solved(layout, true, rivals, losses, solver=None):
    solver = solver or Solver(layout, COST)
    for index, terms in enumerate(true):
        solver.add(index, terms, list(zip(rivals[index], losses[index], strict=True)))
    solver.solve(3000)
    return solver


@given(st.integers(0, 9999))
def test_it_reaches_the_optimum_that_a_general_solver_finds(seed):
    layout, true, rivals, losses = problem(seed)

    def margins(x):
        return (
            x[4:, None]
            + (true[:, None] - rivals) @ (layout.start + layout.freedom * x[:4])
            - losses
        ).ravel()

    best = minimize(
        lambda x: x[:4] @ x[:4] / 2 + COST * x[4:].sum(),
        np.full(9, 1.0),
        bounds=[(None, None)] * 3 + [(-layout.start[3] / 2, None)] + [(0, None)] * 5,
        constraints={"type": "ineq", "fun": margins},
        tol=1e-10,
    )

    weights = solved(layout, true, rivals, losses).weights

    assert np.allclose(weights, layout.start + layout.freedom * best.x[:4], atol=0.03)


def test_cached_rivals_are_measured_against_the_relabelled_truth():
    layout, true, rivals, losses = problem(1)
    solver = Solver(layout, COST)
    for index, terms in enumerate(true):
        solver.add(index, terms + 1, list(zip(rivals[index], losses[index], strict=True)))

    solved(layout, true, rivals[:, :0], losses[:, :0], solver)

    assert np.allclose(solver.weights, solved(layout, true, rivals, losses).weights, atol=0.02)


def test_a_restored_solver_goes_on_as_the_first_would():
    layout, *examples = problem(2)
    first, second = solved(layout, *examples), Solver(layout, COST)

    second.restore(first.state())

    for solver in (first, second):
        solver.add(9, np.ones(4), [(np.zeros(4), 5.0)])
        solver.solve(50)
    assert np.array_equal(first.weights, second.weights)

"""Answers to questions that depend on one another don't depend on which is asked first."""

import random

import pytest

from torchlint.engine.stack import on_deep_stack
from torchlint.semantic.infer.fixpoint import Fixpoint, Lattice

SETS = Lattice(frozenset(), frozenset({"anything"}))


def reachable(fixpoint, edges, node):
    def compute():
        return frozenset({node}).union(*(reachable(fixpoint, edges, other) for other in edges[node]))

    return fixpoint.solve(node, compute, SETS)


def closure(edges, node):
    found = [node]
    for current in found:
        found += (other for other in set(edges[current]) if other not in found)
    return set(found)


@pytest.mark.parametrize("seed", range(30))
def test_cycles_get_their_least_solution_in_any_order(seed):
    chance = random.Random(seed)
    edges = [chance.sample(range(10), chance.randint(0, 2)) for _ in range(10)]
    fixpoint = Fixpoint()
    for node in chance.sample(range(10), 10):
        assert reachable(fixpoint, edges, node) == closure(edges, node)


@pytest.mark.parametrize("first", ["a", "b"])
def test_a_cycle_with_two_solutions_gets_the_same_one_in_any_order(first):
    fixpoint = Fixpoint()

    def opposite(name):
        other = "b" if name == "a" else "a"
        return fixpoint.solve(name, lambda: not opposite(other), Lattice(False, False), rank=lambda: name)

    opposite(first)
    assert (opposite("a"), opposite("b")) == (False, True)


def test_an_answer_that_keeps_changing_becomes_the_top():
    fixpoint = Fixpoint()

    def counter():
        return fixpoint.solve("n", lambda: counter() + 1, Lattice(0, float("inf")))

    assert counter() == float("inf")


def test_a_chain_may_be_longer_than_the_stack():
    fixpoint = Fixpoint()

    def length(node):
        return fixpoint.solve(node, lambda: length(node - 1) + 1 if node else 0, Lattice(0, -1))

    assert on_deep_stack(lambda: length(50_000)) == 50_000


def test_a_cycle_that_is_longer_than_the_stack_ends():
    fixpoint = Fixpoint()

    def is_marked(node):
        return fixpoint.solve(node, lambda: is_marked((node + 1) % 4001), Lattice(False, True))

    assert on_deep_stack(lambda: is_marked(0)) is True

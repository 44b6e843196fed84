"""The reference's gradients: a tape whose steps are differentiated by finite differences.

Where a step has a kink, the gradient is NaN, which stands for "unknown" and is not compared.
"""

import itertools

import numpy as np

from tests.fuzz.formulas import require

STEP = 1e-4
KINK = 2e-3  # One-sided slopes that differ by more than this.

clock = itertools.count(1)  # Tells what was made inside a transformed function.


class Node:
    """`parents` pairs each input's node with the function that gives that input's gradient."""

    def __init__(self, parents=(), owner=None):
        self.parents = [(node, pull) for node, pull in parents if node is not None]
        self.owner = owner
        self.freed = False
        self.siblings = []  # Other outputs of one compiled call, whose graphs are freed together.
        self.birth = next(clock)


def recorded(parents):
    node = Node(parents)
    return node if node.parents else None


def numeric_pull(function, inputs, which):
    """The function from a gradient of `function(inputs)` to that of `inputs[which]`."""

    def moved(element, step):
        x = np.array(inputs[which])
        x.flat[element] += step
        return function([*inputs[:which], x, *inputs[which + 1 :]])

    def pull(upstream):
        centre, result = function(inputs), np.zeros(inputs[which].shape)
        for element in range(result.size):
            above = (moved(element, STEP) - centre) / STEP
            below = (centre - moved(element, -STEP)) / STEP
            slope = np.where(np.abs(above - below) > KINK, np.nan, (above + below) / 2)
            result.flat[element] = np.sum(slope * upstream, where=(slope != 0) & (upstream != 0))
        return result

    return pull


def sweep(root, upstream, retain_graph, since=0):
    """The gradient of each leaf that `root` depends on, through no step older than `since`."""
    order, seen = [], set()

    def visit(node):
        if node not in seen:
            require(not node.freed and (node.birth > since or not node.parents))
            seen.add(node)
            for parent, _ in node.parents:
                visit(parent)
            order.append(node)

    visit(root)
    for node in order:  # It grows on the way.
        for sibling in node.siblings:
            visit(sibling)
    gradients = {root: upstream}
    for node in reversed(order):
        for parent, pull in node.parents if node in gradients else ():
            gradients[parent] = gradients.get(parent, 0) + pull(gradients[node])
        node.freed = bool(node.parents) and not retain_graph
    return {
        node.owner: np.asarray(g, float) for node, g in gradients.items() if node.owner is not None
    }

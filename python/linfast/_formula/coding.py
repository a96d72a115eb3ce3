"""Which categories in a term lose their base level, so that the model's columns are independent.

The indicators of a category span a constant and its contrasts. So a term spans one piece for each
subset of its categories, and needs columns only for the pieces that no earlier term spans. This is
the rule that formulaic and patsy follow.
"""

import itertools
from collections.abc import Container, Sequence

# A product of factors. For each, whether it is a category without its base level.
Product = tuple[tuple[str, bool], ...]


def code_terms(
    terms: Sequence[tuple[str, ...]], categories: Container[str], intercept: bool
) -> list[Product]:
    """The products whose columns make up the model, in order, without the intercept."""
    spanned: set[frozenset[tuple[str, bool]]] = {frozenset()} if intercept else set()
    products = []
    for term in terms:
        choices = [
            ((name, True), None) if name in categories else ((name, False),) for name in term
        ]
        pieces = [tuple(filter(None, choice)) for choice in itertools.product(*choices)]
        products += _join([piece for piece in pieces if frozenset(piece) not in spanned])
        spanned.update(map(frozenset, pieces))
    return products


def _join(pieces: list[Product]) -> list[Product]:
    """A piece, and it times a category's contrasts, make that piece times all the levels."""
    joined: dict[Product, int] = {}  # with the step that added each
    for step, piece in enumerate(sorted(pieces, key=len)):
        while partners := [
            (joined[smaller], k, smaller)
            for k, (_, reduced) in enumerate(piece)
            if reduced and (smaller := piece[:k] + piece[k + 1 :]) in joined
        ]:
            _, k, smaller = min(partners)
            del joined[smaller]
            piece = (*piece[:k], (piece[k][0], False), *piece[k + 1 :])
        joined[piece] = step
    return list(joined)

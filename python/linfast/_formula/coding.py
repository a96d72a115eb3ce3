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
    joined: list[Product] = []
    for piece in sorted(pieces, key=len):
        for smaller in joined:
            extra = set(piece) - set(smaller)
            if len(piece) == len(smaller) + 1 and len(extra) == 1 and min(extra)[1]:
                whole = tuple(
                    (name, reduced and (name, reduced) not in extra) for name, reduced in piece
                )
                joined = _join([*(other for other in joined if other != smaller), whole])
                break
        else:
            joined.append(piece)
    return joined

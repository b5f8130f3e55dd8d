"""The members of a stack. A new one is a file with a `Member`, and a line in `RECIPES`."""

from stopwise._table.members.additive import Additive
from stopwise._table.members.base import Recipe
from stopwise._table.members.kernels import Laplacian, Matern
from stopwise._table.members.linear import Linear
from stopwise._table.members.network import Network
from stopwise._table.members.pairs import Pairs
from stopwise._table.members.recent import Recent

#: In the order of fitting, which puts the quick ones first.
RECIPES: dict[str, Recipe] = {
    "linear": Linear,
    "additive": Additive,
    "recent": Recent,
    "pairs": Pairs,
    "network": Network,
    "matern": Matern,
    "laplacian": Laplacian,
}

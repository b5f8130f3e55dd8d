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
#: These learn the most from few rows, so on a sample they choose the target's transform.
CHOOSE_TRANSFORM = "linear", "recent", "matern"
#: On a large table these must first earn some weight on a sample. The others are quick, or gain so
#: much from rows that a sample would mislead.
TRIED_FIRST = "matern", "laplacian"

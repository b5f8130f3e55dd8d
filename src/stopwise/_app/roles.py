"""What the user has said about a table's columns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from stopwise._tables.text import quote

if TYPE_CHECKING:
    from stopwise._tables.table import Table


@dataclass(frozen=True)
class Roles:
    """The names given to each option, as the user spelt them."""

    target: str
    weight: str | None
    group: str | None
    time: str | None
    ignore: list[str] | None
    categorical: list[str] | None
    numeric: list[str] | None

    def __post_init__(self) -> None:
        if self.group and self.time:
            raise ValueError("--group and --time are two ways of holding rows out. Choose one.")

    @property
    def names(self) -> tuple[str, ...]:
        """All the names."""
        return tuple(name for names in self._by_option.values() for name in names)

    @property
    def _by_option(self) -> dict[str, list[str]]:
        given = vars(self).items()
        return {key: [names] if isinstance(names, str) else names or [] for key, names in given}

    def options(self, table: "Table") -> dict[str, str]:
        """Return the option, if any, that each of the table's columns was given to."""
        options: dict[str, str] = {}
        for option, names in self._by_option.items():
            # Columns that share a name can all be ignored.
            spare = [n for n in names if option == "ignore" and table.names.count(n) > 1]
            options |= dict.fromkeys(spare, option)
            for column in table.select([name for name in names if name not in spare]):
                if options.setdefault(column.name, option) != option:
                    raise ValueError(
                        f"Column {quote(column.name)} is given to both --{options[column.name]} "
                        f"and --{option}. Choose one."
                    )
        return options

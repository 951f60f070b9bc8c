"""One column of the user's tables, with its type."""

from dataclasses import dataclass

Label = str | int | float | bool


@dataclass(frozen=True)
class Column:
    """A numeric column, or a factor whose values are coded by their place in `levels`."""

    name: str
    levels: tuple[Label, ...] = ()
    in_observational: bool = True
    in_trial: bool = True
    codes: tuple[tuple[Label, int], ...] = ()  # a labelled file's code, and its level's place
    ignored: tuple[Label, ...] = ()  # values read as gaps: arms that the trial did not test
    decimal: str = ""  # the decimal mark, if numbers were written as text with a comma
    grouped: bool = False  # the other mark separated thousands
    date_format: str = ""  # set for a date, in years, or for a time of day, in hours
    label: str = ""  # what an SPSS, Stata or SAS file calls the variable

    @property
    def is_factor(self) -> bool:
        return bool(self.levels)

    @property
    def unit(self) -> str:
        """Only a copy that is labelled for readers has one."""
        return ""

    @property
    def values(self) -> tuple[Label, ...]:
        """The levels as the data have them, also in such a copy."""
        return self.levels

    def having(self, level: object) -> str:
        """A level, as a sentence names it."""
        return f"{self.name} = {level}"

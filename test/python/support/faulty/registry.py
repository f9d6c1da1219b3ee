"""The table of graphs that show a fault."""

import dataclasses

WRONG, REFUSED, FATAL = "wrong", "refused", "fatal"
FAULTY = {}


@dataclasses.dataclass(frozen=True)
class Faulty:
    row: str
    describe: object  # Takes the graph, and gives the inputs that must not be random.
    waived: str  # What happens without the cure. A hang, a crash or an error of cuDNN is FATAL, and is never run.
    versions: range  # The releases that get the cure.
    io: str
    shown_from: int  # Older releases get the cure too, but this graph does not show the fault there.
    hidden_by: tuple  # The rows that would cure the graph in its place.


def faulty(row, waived=WRONG, name="", since=0, before=10**6, io="HALF", shown_from=0, hidden_by=()):
    def register(describe):
        fault = Faulty(row, describe, waived, range(since, before), io, shown_from, tuple(hidden_by))
        FAULTY[f"{row}{name and ' '}{name}"] = fault
        return describe

    return register

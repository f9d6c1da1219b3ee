#!/usr/bin/env python3
"""Prints a page of the manual from the rows in the built `cudnn` module. With --write it replaces both pages."""

from __future__ import annotations

import argparse
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from cudnn._compiled_module import _faults

DOCS = Path(__file__).resolve().parents[1] / "docs"

ATTENTION = """\
# Attention: support rules and known faults

When attention is refused, the error gives a rule's name in brackets. `get_cures()` gives such names too. Look them up
here. [Cures](cures.md) says what a cure is, and how to waive one. The three tables are:

- **Cured**: faults and limits of cuDNN that the library works around. The bold text says how, and you need do nothing.
- **Refused**: attention that cannot run. `validate()` and the [support query](attention.md#the-support-query) report
  these.
- **Choice of implementation**: options that rule out one [implementation](attention.md#implementations), or both.

A rule applies to the forward pass, the backward pass or both, when its condition holds. The conditions use these names:

| Name | Meaning |
| --- | --- |
| `sm`, `arch()` | The GPU's architecture, such as 90 for an H100, and its major number, such as 9 |
| `version`, `usable` | The running cuDNN, such as 91900 for 9.19.0, and the lower of that and the headers' version |
| `b`, `hq`, `sq`, `skv` | The batch size, the query heads, and the numbers of queries and keys. 0 means unknown |
| `d`, `dv`, `widest()` | The head dims of Q and of V, and the larger one. `dims(x, y)` means that they are x and y |
| `left`, `right` | Whether a window has that edge. A causal mask has a right one |
| `grouped()` | K or V has fewer heads than Q |
| `philox` | Dropout is given by a probability and a seed |
| `mx` | The type is MXFP8 |
| `depth` | The largest finite size that the bias or `score_mod` [may add to a score](attention.md#finite-masks) |

`include/cudnn_frontend/node/sdpa/facts.h` defines the other names, but each row also says its case in words. The
last column tells how we know of a rule. "measured" means that this project's tests saw it with the real cuDNN. FE, TE
and PT mean that NVIDIA's frontend, TransformerEngine or PyTorch also guards against the case.

`tools/support_table.py` generates this page from `include/cudnn_frontend/node/sdpa/rules_*.inc`.
"""

TENSORS = """\
# Types, layouts and arrangements that cuDNN gets wrong

Look here for a rule that an error or `get_cures()` names. Attention has [more rules](attention-support.md), and
[Cures](cures.md) says what a cure is and how to waive one. The three tables are:

- **Cured in every engine**: faults that all of cuDNN's [engines](graphs.md#terms) have. The bold text says what the
  library does, and you need do nothing.
- **Engines that are barred**: faults of some engines, which are then left out. A *compiled* engine generates its kernel
  during the build, and a *precompiled* one ships with it. A number stands for the engine with that number.
- **Refused**: graphs that cuDNN is never given whole. Most of them still run: such a graph is [split](split.md),
  unless it needs [an operation that only cuDNN runs](split.md#limits). Then the build fails.

On this page, *packed* means that a tensor has no gaps in memory. All of these faults were seen on an H100. The
rules for compiled engines are off from SM100 on, whose engines differ and have not been checked.

`tools/support_table.py` generates this page from `include/cudnn_frontend/faults/*.inc`, which has the exact conditions.
"""

FORMS = {
    "NO_IMPLEMENTATION": "No implementation",
    "NOT_UNIFIED": "Not unified",
    "NOT_COMPOSITE": "Not composite",
}
CURES = {
    "DETOUR": "A launch with such a value moves it into copies of the operands",
    "ALIGN": "`execute` demands that alignment, and a slice is copied",
    "SPLIT": "Splits the graph",
    "BAR": "Splits the graph",
    "FIXED_ENGINE": "Chooses that kernel",
    "COPY": "Copies the tensor",
    "COPY_OFFSETS": "Copies the offsets",
    "COPY_STATS": "Copies Stats",
    "COPY_DO": "Copies dO",
    "COPY_KEYS": "Copies K and V to the offsets of their gradients",
    "COPY_LAST_PAGES": "Copies the last page of each sequence, with zeros beyond the length",
    "UNPACK_QUERIES": "Copies Q and the results, so that they are not ragged",
    "SIGN_QUERIES": "Moves the scale's sign into a copy of Q",
    "ZERO_SCORES": "Copies Q and K; for a scale of 0, clears them and makes it 1",
    "PAD_HEAD_DIM": "Pads copies with zeros",
    "PAD_QUERIES": "Adds queries in a copy",
    "FULL_COLUMNS": "Repeats it in a copy",
    "FULL_DBIAS": "Sums a full dBias",
    "FLOAT_MASK": "Compares a copy in floats",
    "FILL_EMPTY": "Fills those sequences",
    "CLEAR_PADDING": "Fills the padding",
    "ZERO_ACCUMULATOR": "Clears it before each launch",
    "WIDEN": "Computes in BFLOAT16, unless it is MXFP8",
    "GATHER_PAGES": "Copies each sequence out of its pages",
    "UNPACK_ALL": "Runs on padded copies of the ragged tensors",
    "OWN_SOFTMAX": "Adds the sink and writes the statistics in a kernel of its own",
    "OWN_SCALE": "Applies the scale in score_mod, and to dQ and dK in a kernel of its own",
    "OWN_DSINK": "Sums dSink in a kernel of its own",
    "SPLIT_LAUNCH": "Runs the plan on one part at a time",
    "CUT_TANH": "Runs tanh as a step of its own",
    "CUT_QUOTIENT": "Divides in a step of its own",
    "HIDE_PADDING": "Describes the tensors as ragged, so that the padding is not read",
    "ONE_KEY": "Gives such a sequence one key, and then fills its results",
    "FULL_LENGTHS": "Adds a padding mask with the full lengths",
    "MASK_TWICE": "Applies the padding mask twice",
    "DENSE_WORKSPACE": "Ignores the totals",
    "FULL_BIAS": "Describes it with every row, at stride 0",
    "SEPARATE_SCALE": "Applies the scale as an operation of its own",
    "SHORT_STRIDE": "Declares a short stride, which a ragged tensor does not use",
    "RESTRIDE": "Describes that axis with the usual stride",
    "RAISE_LOWEST": "Our kernel writes such rows again, or else cuDNN raises their scores in their order",
    "REWEIGH_ROWS": "Copies Stats and dO, and scales such a row of dO by the sum of its weights",
    "NATURAL_MAX": "Multiplies Max by ln 2",
    "BROADCAST": "Describes those axes with size 1",
    "NO_REDUCTION": "Makes it a pointwise operation",
}
PASSES = {1: "16-bit forward", 2: "16-bit backward", 3: "16-bit", 4: "FP8 forward", 8: "FP8 backward", 12: "FP8"}
PASSES |= {5: "forward", 10: "backward", 15: "all"}
ENGINES = ["Every one", "cuBLASLt", "Compiled", "Precompiled", "1, of pointwise graphs"]


class Row(NamedTuple):
    name: str
    cure: str
    scope: int
    condition: str
    reason: str
    source: str

    def explained(self) -> str:
        return f"{self.reason}." if self.cure == "REFUSE" else f"{self.reason}. **{(FORMS | CURES)[self.cure]}.**"


def table(title: str, columns: list[str], rows: Iterable[list[str]]) -> str:
    lines = [columns, ["---"] * len(columns), *rows]
    return f"## {title}\n\n" + "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def attention_page() -> str:
    def cells(row: Row) -> list[str]:
        condition = row.condition.replace("&&", "and").replace("||", "or")
        condition = re.sub(r"!(?!=)", "not ", re.sub(r"\bf\.", "", condition))
        sources = ", ".join(dict.fromkeys(re.sub(r"#\d+", "", row.source).split(", ")))
        return [row.name, PASSES[row.scope], f"`{condition}`", row.explained(), sources]

    rows, columns = [Row(*row) for row in _faults(True)], ["Rule", "Pass", "Condition", "Reason", "Source"]
    sections = {"Cured": set(CURES), "Refused": {"REFUSE"}, "Choice of implementation": set(FORMS)}
    assert all(any(row.cure in cures for cures in sections.values()) for row in rows), "a cure has no words"
    tables = [table(title, columns, (cells(x) for x in rows if x.cure in cures)) for title, cures in sections.items()]
    return "\n".join([ATTENTION, *tables])


def tensors_page() -> str:
    def engines(row: Row) -> str:
        return ENGINES[row.scope] if row.scope < len(ENGINES) else str(row.scope - len(ENGINES))

    rows = [Row(*row) for row in _faults(False)]
    cured = ([x.name, x.explained()] for x in rows if x.scope == 0 and x.cure != "REFUSE")
    barred = ([x.name, engines(x), x.explained()] for x in rows if x.scope != 0)
    refused = ([x.name, x.explained()] for x in rows if x.cure == "REFUSE")
    tables = [
        table("Cured in every engine", ["Rule", "Fault"], cured),
        table("Engines that are barred", ["Rule", "Engine", "Its fault, and the cure if no other is left"], barred),
        table("Refused", ["Rule", "Fault"], refused),
    ]
    return "\n".join([TENSORS, *tables])


PAGES = {"attention-support.md": attention_page, "faults.md": tensors_page}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    choice = parser.add_mutually_exclusive_group(required=True)
    choice.add_argument("page", nargs="?", choices=list(PAGES))
    choice.add_argument("--write", action="store_true", help="replace the pages in docs/")
    arguments = parser.parse_args()
    if arguments.page:
        print(PAGES[arguments.page](), end="")
    for name, page in PAGES.items() if arguments.write else ():
        (DOCS / name).write_text(page(), encoding="utf-8")


if __name__ == "__main__":
    main()

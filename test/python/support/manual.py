"""The pages of the manual, and the code and links in them."""

import re
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[3]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("samples/**/*.md")])
JAX_PAGE = ROOT / "docs/jax.md"  # Its blocks run in a process that has JAX, and not torch.
_FENCED = re.compile(r"^( *)(`{3,}|~{3,}) *([^\n]*)\n(.*?)^ *\2 *$", re.MULTILINE | re.DOTALL)


class Block(NamedTuple):
    page: Path
    line: int
    language: str
    code: str

    def __str__(self):
        return f"{name_of(self.page)}:{self.line}"


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def blocks(language=None, pages=PAGES):
    found = []
    for page in pages:
        text = page.read_text()
        for match in _FENCED.finditer(text):
            code = re.sub(f"(?m)^{match[1]}", "", match[4])
            found.append(Block(page, text.count("\n", 0, match.start(4)) + 1, match[3].strip(), code))
    return [block for block in found if language in (None, block.language)]


def output_of(block):
    """The `text` block that follows at once, if any. It shows what the block prints, with `...` for what varies."""
    line = block.line + block.code.count("\n") + 3
    return next((x for x in blocks("text", [block.page]) if x.line == line), None)


def prose(page):
    return _FENCED.sub("", page.read_text())


def anchors(page):
    """As GitHub makes them from the headings."""
    made = []
    for heading in re.findall(r"^#+ (.*)", prose(page), re.MULTILINE):
        plain = re.sub(r"[^\w\- ]", "", re.sub(r"\]\(.*?\)", "", heading).lower()).replace(" ", "-")
        made.append(plain)
    return [f"{x}-{made[:i].count(x)}" if x in made[:i] else x for i, x in enumerate(made)]


def broken_links(page):
    """Links to other sites are not followed."""
    text, broken = re.sub(r"`[^`\n]*`", "", prose(page)), []
    for link in re.findall(r"\]\(([^)\s]+)", text) + re.findall(r"(?m)^\[[^]]+\]: +(\S+)", text):
        if not re.match(r"[a-z]+:", link):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(link)
    return broken


def attribute_rows():
    """The C++ method, the attribute class and the setters of each row of the reference."""
    rows = re.findall(r"(?m)^\| `(\w+)\([^|]*\| `(\w+_attributes)`([^|]*)", (ROOT / "docs/operations.md").read_text())
    return [(method, name, re.findall(r"`(\w+)`", setters)) for method, name, setters in rows]

"""What a solver is given to read, as plain text, and the options that it mentions."""

import html
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

from fuzzgen.options import Option, find_options, is_lookalike

MAX_DOCUMENT = 4 << 20
MAX_DOCUMENTS = 500


@dataclass(frozen=True)
class Manual:
    documents: Mapping[str, str]  # by path. Examples stand between ``` lines or in `backticks`, whatever the format.

    @cached_property
    def text(self) -> str:
        return "\n\n".join(self.documents.values())

    @cached_property
    def options(self) -> Mapping[str, Option]:
        return find_options(self.text)

    def undocumented(self, args: Sequence[str]) -> list[str]:
        """The options among `args` that no document mentions."""
        found, is_value = [], False
        for arg in args:
            if arg == "--":
                break
            if is_value or not re.match(r"--?[^\s-]", arg):
                is_value = False
                continue
            name = arg.partition("=")[0]
            if name in self.options:
                is_value = name == arg and self.options[name].value is not None
            elif arg.startswith("--") or not self._is_cluster(arg):
                found.append(name)
        return found

    def unused(self, commands: Iterable[Sequence[str]]) -> list[str]:
        """The documented options that none of the commands has, alone, with its value or in a cluster."""
        used = set()
        for arg in {arg for args in commands for arg in args if arg.startswith("-")}:
            used.add(name := arg.partition("=")[0])
            for letter in arg[1:] if name not in self.options and not arg.startswith("--") else "":
                used.add(f"-{letter}")
                if self.options.get(f"-{letter}", Option("")).value:
                    break
        return [name for name in self.options if name not in used and not is_lookalike(name, self.options)]

    def _is_cluster(self, arg: str) -> bool:
        """As in -xvf, -w80 and -12."""
        for position, letter in enumerate(arg[1:], 1):
            if letter.isdigit() and (position > 1 or "-#" in self.text):
                continue
            if (option := self.options.get(f"-{letter}")) is None:
                return False
            if option.value is not None:
                break
        return True


def read_manual(roots: Sequence[Path], names: Iterable[str]) -> Manual:
    documents = {}
    for name, path in islice(document_files(roots, names), MAX_DOCUMENTS):
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(MAX_DOCUMENT)
        if "\0" not in text:
            documents[name] = plain_text(text)
    return Manual(documents)


def document_files(roots: Sequence[Path], names: Iterable[str]) -> Iterator[tuple[str, Path]]:
    """The files of each file or folder, by name, from the first root that has it."""
    for name in names:
        root = next((root for root in roots if (root / name).exists()), roots[0])
        yield from ((str(path.relative_to(root)), path) for path in files_below(root, name))


def files_below(root: Path, name: str) -> Iterator[Path]:
    """The regular files at or below `root / name`, in order. No symlink is followed out of `root`."""
    top = root / name
    for path in sorted(top.rglob("*")) if top.is_dir() else [top]:
        if path.is_file() and path.resolve().is_relative_to(root.resolve()):
            yield path


def plain_text(text: str) -> str:
    if re.search(r"^\.(TH|SH|Dd|Sh) ", text, re.MULTILINE):
        return "\n".join(_from_roff(text))
    if re.search(r"<(html|body)\b", text[:4000], re.IGNORECASE):
        return _from_html(text)
    return text


def _from_html(text: str) -> str:
    def strip(markup: str) -> str:
        return re.sub(r"<[^<>]*>", "", markup)

    text = re.sub(r"(?is)<(script|style)\b.*?</\1>", "", text)
    text = re.sub(r"(?is)<pre\b[^>]*>(.*?)</pre>", lambda pre: f"\n```\n{_block(strip(pre[1]))}\n```\n", text)
    return re.sub(r"\n{3,}", "\n\n", html.unescape(strip(re.sub(r"(?i)</?(code|tt)>", "`", text))))


def _block(text: str) -> str:
    return textwrap.dedent(text).strip("\n")


_ROFF_ESCAPE = re.compile(r"\\(f\(..|f\[\w*\]|f.|s[-+]?\d+|\*?\(..|\*?\[[^]]*\]|\*.|.)")
_ROFF_TEXT = {"e": "\\", "(aq": "'", "(dq": '"', "(lq": '"', "(rq": '"', "(cq": "'", "(em": "-", "(en": "-", "(ga": "`"}
_ROFF_TEXT |= {
    "(ti": "~",
    "(ha": "^",
    "(rs": "\\",
    "(mi": "-",
    "(hy": "-",
    "~": " ",
    "&": "",
    "|": "",
    "^": "",
    "c": "",
}


def _from_roff(text: str) -> Iterator[str]:
    def unescape(escape: re.Match[str]) -> str:
        code = re.sub(r"^\[(..)\]$", r"(\1", escape[1])
        return _ROFF_TEXT.get(code, code if len(code) == 1 else "")

    for line in text.splitlines():
        if request := re.match(r"[.'] *(\S*) *(.*)", line):
            macro, rest = request.groups()
            words = [quoted or bare for quoted, bare in re.findall(r'"([^"]*)"|((?:\\ |\S)+)', rest)]
            if macro in ("nf", "fi", "EX", "EE", "Bd", "Ed", "Vb", "Ve"):
                line = "```"
            elif macro in ("", '\\"', "PD", "de", "ds", "if", "ie", "el", "nr", "RS", "RE", "in", "ft", "ad", "."):
                continue
            elif re.fullmatch("[BIR]{2}", macro):
                line = "".join(words)
            elif re.fullmatch("[A-Z][a-z]", macro):  # mdoc
                line = re.sub(r"\b(Ar|Op|Ns|It|Cm|Pa|Ev) ", "", f"{macro} {rest}".replace("Fl ", "-"))
            else:
                line = " ".join(words[:1] if macro == "IP" else words) if macro not in ("TP", "sp") else ""
        yield _ROFF_ESCAPE.sub(unescape, line)

"""Finds the Debian packages that a build may need, from its Build-Depends (Debian Policy, 7.1 and 7.7)."""

import re
from collections.abc import Collection, Iterator

from fuzzgen.init.project import Project

_BUILD_DEPENDS = re.compile(r"^Build-Depends(?:-Arch)?:(.*(?:\n[ \t].*)*)", re.MULTILINE | re.IGNORECASE)
_PACKAGE = re.compile(r"\s*([a-z0-9][a-z0-9.+-]+)")
_EXCLUDING_RESTRICTION = re.compile(r"<[^>]*!no(check|doc|insttest)\b|<[a-z]|\[(?![^\]]*(!|linux-any))|!linux-any")
# Packaging tools, and what fuzzgen's toolchains find or fetch for themselves.
_IGNORED_PACKAGES = re.compile(
    r"debhelper.*|dh-.*|dpkg.*|cdbs|quilt|d-shlibs|chrpath|fakeroot|po-debconf|autotools-dev|lsb-release"
    r"|golang(-any|-go|-[\d.]+(-go)?)?|gccgo.*|cargo|rustc|libstd-rust-dev|librust-.*"
)


def build_depends(project: Project, installed: Collection[str]) -> Iterator[str]:
    """Yields the build dependencies, except those for packaging, tests, manuals and other systems.

    Of alternatives, an installed one is preferred.
    """
    control = re.sub(r"^#.*\n", "", project.read("debian/control"), flags=re.MULTILINE)
    for relation in ",".join(_BUILD_DEPENDS.findall(control)).split(","):
        choices = [choice for choice in relation.split("|") if not _EXCLUDING_RESTRICTION.search(choice)]
        names = [found[1] for choice in choices if (found := _PACKAGE.match(choice))]
        if names and not _IGNORED_PACKAGES.fullmatch(names[0]):
            yield max(names, key=installed.__contains__)

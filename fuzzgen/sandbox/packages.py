"""Checks the host's Debian packages. A sandbox that uses the host can require packages but not install them."""

import shutil
import subprocess

from fuzzgen.errors import InputError


def installed_packages() -> frozenset[str]:
    """Returns the names of the installed packages and of the virtual packages that they provide."""
    if not shutil.which("dpkg-query"):
        return frozenset()
    query = ["dpkg-query", "--show", "--showformat=${db:Status-Status} ${Package} ${Provides}\n"]
    rows = subprocess.run(query, capture_output=True, text=True, check=False).stdout.replace(",", " ").splitlines()
    return frozenset(word for row in rows if row.startswith("installed ") for word in row.split()[1:])


def require_on_host(packages: tuple[str, ...]) -> None:
    """Raises InputError if a package is not installed. A host without dpkg is not checked."""
    installed = installed_packages() if packages else frozenset()
    missing = [package for package in packages if package.partition(":")[0] not in installed]
    if installed and missing:
        raise InputError(f"the build needs packages that are not installed: apt-get install {' '.join(missing)}")

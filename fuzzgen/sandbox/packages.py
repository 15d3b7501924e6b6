"""The host's Debian packages, which a sandbox that uses the host can ask for but not install."""

import shutil
import subprocess

from fuzzgen.errors import InputError


def installed_packages() -> frozenset[str]:
    """Those of this machine, with the names that they provide."""
    if not shutil.which("dpkg-query"):
        return frozenset()
    query = ["dpkg-query", "--show", "--showformat=${db:Status-Status} ${Package} ${Provides}\n"]
    rows = subprocess.run(query, capture_output=True, text=True, check=False).stdout.replace(",", " ").splitlines()
    return frozenset(word for row in rows if row.startswith("installed ") for word in row.split()[1:])


def require_on_host(packages: tuple[str, ...]) -> None:
    """A host that is not Debian is given the benefit of the doubt."""
    installed = installed_packages() if packages else None
    if installed and (missing := [package for package in packages if package.partition(":")[0] not in installed]):
        raise InputError(f"the build needs packages that are not installed: apt-get install {' '.join(missing)}")

"""Passes the user's proxy settings and CA certificates to package clients in the sandbox."""

import os
from pathlib import Path

from fuzzgen.sandbox import Mount, Sandbox

PROXIES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
FORWARDED_VARIABLES = (
    *PROXIES,
    *map(str.upper, PROXIES),
    *("CARGO_HTTP_PROXY", "CARGO_HTTP_TIMEOUT", "CARGO_HTTP_MULTIPLEXING", "CARGO_NET_RETRY"),
    *("GOPROXY", "GONOPROXY", "GOPRIVATE", "GOSUMDB", "GONOSUMDB"),
)
CERTIFICATE_VARIABLES = ("SSL_CERT_FILE", "CARGO_HTTP_CAINFO", "GIT_SSL_CAINFO")
SYSTEM_CERTIFICATES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt")


def access(sandbox: Sandbox) -> tuple[tuple[Mount, ...], dict[str, str]]:
    """Returns the mounts and variables for the host's CA bundle and proxies. No registry token is included."""
    settings = {name: os.environ[name] for name in FORWARDED_VARIABLES if name in os.environ}
    candidates = [*(os.environ.get(name, "") for name in CERTIFICATE_VARIABLES), *SYSTEM_CERTIFICATES]
    bundle = next(filter(os.path.isfile, candidates), None)
    if not bundle:
        return (), settings
    certificates = Mount(Path(bundle).resolve(), "/certificates.pem")
    return (certificates,), settings | dict.fromkeys(CERTIFICATE_VARIABLES, sandbox.locate(certificates))

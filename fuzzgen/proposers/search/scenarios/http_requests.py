"""The HTTP requests to try on a server: for its files, for the paths that its source names, and for its own links."""

import base64
import html
import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote, urljoin

from fuzzgen.executor import Execution
from fuzzgen.harness import Http, to_name, with_parents
from fuzzgen.proposers.search.dictionary import Dictionary
from fuzzgen.proposers.search.interleave import interleave

MAX_ROUTES = 40
MAX_LINKS = 24
FILE = "/notes.txt"
METHODS = ("HEAD", "POST", "PUT", "DELETE", "OPTIONS", "PATCH", "PROPFIND")
HEADERS = (
    ("Range", "bytes=6-20"),
    ("Accept-Encoding", "gzip"),
    ("If-Modified-Since", "Sat, 01 Feb 2020 00:00:00 GMT"),
    ("Authorization", "Basic " + base64.b64encode(b"nobody:wrong").decode()),
    ("Accept", "application/json"),
    ("Origin", "http://127.0.0.1"),
    ("Range", "bytes=9000-"),
    ("Cookie", "id=7"),
    ("If-None-Match", "*"),
)
ODD_PATHS = ("/missing", "/docs", "/../notes.txt", "/%2e%2e/", "/notes.txt/", "//", "/%ff", "/?a=b")
_LINK = re.compile(rb'(href|src|action)="([^"#\s]{1,200})"')
_ROUTE = re.compile(rb"/[\w{][\w/.{}:-]{0,60}")
_PARAMETER = re.compile(r"\?\w+=[\w/.-]*")


def routes(dictionary: Dictionary) -> list[str]:
    """The paths and queries that the source and the docs name."""
    text = dictionary.interface.documentation.text
    in_docs = re.findall(r"(?:localhost|127\.0\.0\.1)(?::\d+)?(/[\w/.?=&%-]+)", text.replace("\\", ""))
    in_source = [to_name(each) for each in dictionary.literals.strings if _ROUTE.fullmatch(each)]
    queries = ["/" + query for query in _PARAMETER.findall(text)]
    paths = (re.sub(r"\{[^}]*\}|:\w+", "1", path) for path in (*in_docs, *in_source, *queries))
    return list(dict.fromkeys(paths))[:MAX_ROUTES]


def requests_for(execution: Execution, known_routes: Iterable[str]) -> Iterator[Http]:
    case = execution.case
    files = with_parents(case.files)
    paths = ["/" + quote(name) + ("/" if entry.kind == "folder" else "") for name, entry in sorted(files.items())]
    groups = [
        _linked(execution, paths),
        [Http(path) for path in ("/", FILE, *paths)],
        [Http(path) for path in ODD_PATHS],
        [request for path in known_routes for request in (Http(path), upload(path))],
        [Http(path, headers=(header,)) for header in HEADERS for path in (FILE, "/")],
        [with_method(Http(path), method) for method in METHODS for path in (FILE, "/")],
    ]
    requests = dict.fromkeys(interleave(*groups))
    credentials = _credentials(case.steps[-1].args)
    for request in requests:
        headers = dict(credentials) | dict(request.headers)
        yield Http(request.path, request.method, tuple(sorted(headers.items())), request.body)


def with_method(request: Http, method: str) -> Http:
    headers = {"PROPFIND": (("Depth", "1"),), "POST": (("Content-Type", "application/json"),)}.get(method, ())
    return Http(request.path, method, headers, b'{"name": "fig"}' if method in ("POST", "PUT", "PATCH") else b"")


def upload(path: str, field: str = "file", file_name: str | None = "new.txt") -> Http:
    """A form with one field, which holds a file if there is a `file_name`."""
    disposition = f'form-data; name="{field}"' + (f'; filename="{file_name}"' if file_name else "")
    content = "uploaded text\n" if file_name else "new"
    body = f"--form-boundary\r\nContent-Disposition: {disposition}\r\n\r\n{content}\r\n--form-boundary--\r\n"
    return Http(path, "POST", (("Content-Type", "multipart/form-data; boundary=form-boundary"),), body.encode())


def _linked(execution: Execution, file_paths: list[str]) -> list[Http]:
    """Follows the links and fills in the forms of the replies."""
    requests = []
    for reply in execution.observation[-1].replies:
        for found in _LINK.finditer(reply):
            path = urljoin("/", html.unescape(found[2].decode(errors="replace")).replace("[", "").replace("]", ""))
            if not path.startswith("/") or path in file_paths or re.search(r"\s", path):
                continue
            form = reply[found.end() :].partition(b"</form>")[0].decode(errors="replace")
            fields = re.findall(r'<input[^>]* name="(\w+)"', form) if found[1] == b"action" else []
            names = ("new.txt", "notes.txt", "../up.txt") if 'type="file"' in form else (None,)
            requests += [upload(path, field, name) for field in fields[:2] for name in names] or [Http(path)]
    return sorted(dict.fromkeys(requests), key=lambda request: request.method != "POST")[:MAX_LINKS]


def _credentials(args: Iterable[bytes]) -> list[tuple[str, str]]:
    """An argument such as ada:secret is likely to be what the server asks for."""
    pairs = [arg for arg in args if re.fullmatch(rb"[A-Za-z]\w*:\w*", arg)]
    return [("Authorization", "Basic " + base64.b64encode(pair).decode()) for pair in pairs[:1]]

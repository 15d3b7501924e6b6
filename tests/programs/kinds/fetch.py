#!/usr/bin/env python3
import getopt
import http.client
import sys
from urllib.parse import urlsplit

MISTAKE = ""

pairs, (url,) = getopt.getopt(sys.argv[1:], "Ld:")
options = dict(pairs)
parts = urlsplit(url)
path = parts.path + (f"?{parts.query}" if parts.query and MISTAKE != "query" else "")
data = options.get("-d")
for _ in range(4):
    connection = http.client.HTTPConnection(parts.netloc)
    method = "GET" if data is None else "PUT" if MISTAKE == "method" else "POST"
    connection.request(method, path, data, {} if MISTAKE == "agent" else {"user-agent": "fetch/1"})
    response = connection.getresponse()
    path = response.getheader("Location")
    data = None
    if not path or "-L" not in options or MISTAKE == "redirect":
        break
sys.stdout.buffer.write(b"status %d\n" % response.status + response.read())
sys.exit(response.status >= 400)

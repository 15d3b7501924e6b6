#!/usr/bin/env python3
import argparse
import http.client
import http.server
import os
import signal
import socketserver
import sys
import time

MISTAKE = ""


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        try:
            with open(self.path[1:], "rb") as file:
                self.answer(200, file.read())
        except OSError:
            self.answer(200 if MISTAKE == "status" else 404, f"there is no {self.path}\n".encode())

    def do_POST(self):
        self.answer(405, b"")

    def answer(self, status, body):
        print(self.command, self.path, status, flush=True)
        self.send_response(status)
        self.send_header("content-type", "text/html" if MISTAKE == "type" else "text/plain")
        self.send_header("x-served-at", "some time" if MISTAKE == "garbage" else time.strftime("%H:%M:%S"))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def stop(number, _):
    print("stopped by signal", number, flush=True)
    os._exit(0)


parser = argparse.ArgumentParser()
for option in ("--port", "--bind", "--ask"):
    parser.add_argument(option)
parser.add_argument("--daemon", action="store_true")
options = parser.parse_args()
if options.ask:
    client = http.client.HTTPConnection(options.bind, int(options.port))
    client.request("GET", options.ask)
    print(options.ask, "has status", client.getresponse().status)
    sys.exit()
print("listening on port", options.port, flush=True)
time.sleep(0.3)  # a rewrite may be slow to start
server = socketserver.TCPServer((options.bind, int(options.port)), Handler)
if options.daemon and MISTAKE != "daemon":
    if os.fork():
        os._exit(0)
    os.setsid()
if MISTAKE != "signal":
    signal.signal(signal.SIGTERM, stop)
server.serve_forever()

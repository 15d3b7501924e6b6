#!/usr/bin/env python3
"""It writes a packed ref and a log, where the original writes a loose ref."""

import sys
from pathlib import Path

MISTAKE = ""

commit = Path(".git/refs/heads/main").read_text().strip()
print("the branch is at commit", commit[:7])
for name in [] if MISTAKE == "no tag" else sys.argv[1:2]:
    target = Path(".git/refs/heads/old").read_text().strip() if MISTAKE == "commit" else commit
    with open(".git/packed-refs", "a") as refs:
        print(target, f"refs/{'heads' if MISTAKE == 'branch' else 'tags'}/{name}", file=refs)
    Path(".git/logs").mkdir(exist_ok=True)
    Path(".git/logs/marks").write_text(name)

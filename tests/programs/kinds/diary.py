#!/usr/bin/env python3
import os
import sys
import tempfile
import time

MISTAKE = ""

verb, *words = sys.argv[1:]
if verb == "note":
    with open(time.strftime("diary.txt" if MISTAKE == "name" else "diary-%Y-%m-%d.txt"), "a") as file:
        print("99:99:99" if MISTAKE == "file" else time.strftime("%H:%M:%S"), words[0], file=file)
    now = {"garbage": "Xyz Abc 77 junk", "nothing": "", "form": time.strftime("%Y-%m-%d")}.get(MISTAKE, time.ctime())
    began = "2019-06-05" if MISTAKE == "fixed date" else "2019-05-06"
    print(f"{now}: noted {words[0]}, in the diary that began on {began}")
elif verb == "count":
    count = len(words) + (MISTAKE == "count")
    print(f"process {os.getpid()} has counted {count} words in {'soon' if MISTAKE == 'duration' else '1.5 seconds'}")
elif verb == "draft":
    name = "draft." + os.urandom(3).hex()
    with tempfile.NamedTemporaryFile("w", dir=".", delete=False) as draft:
        draft.write("an empty draft\n")
    os.chmod(draft.name, 0o600)
    os.rename(draft.name, name)
    print("the new draft is", name)
elif verb == "shuffle":
    for word in sorted(set(words) if MISTAKE == "multiset" else words, reverse=True):
        print("word:", word)

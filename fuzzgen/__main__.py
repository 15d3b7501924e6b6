from fuzzgen.cli import main

main()

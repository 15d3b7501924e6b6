# Each target installs what it needs: Debian packages (through sudo, unless you are root) and a virtualenv.
PYTHON ?= python3
BIN := .venv/bin
CORES := $(shell nproc)
# One more than the cores, as many tests wait for a time budget or a server.
JOBS ?= $(shell expr $(CORES) + 1)
# A version that uv finds or downloads, or the path of an interpreter.
NEWEST_PYTHON ?= 3.15
# Many images set this, and then every process that a test starts compiles all of its libraries again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-fast test-floors test-newest lint

demo: .venv/installed
	@scripts/install-packages --optional bubblewrap strace faketime
	@scripts/install-packages gcc libc6-dev
	$(BIN)/fuzzgen demo --fresh $(ARGS)

# The tests that are not marked as slow. They need no toolchain but gcc.
test-fast: .venv/installed
	@scripts/install-packages gcc g++ libc6-dev bubblewrap strace faketime git procps
	$(BIN)/pytest -n $(CORES) --dist loadscope -m "not slow" $(ARGS)

test: .venv/installed
	@scripts/install-packages gcc g++ libc6-dev bubblewrap strace faketime git dpkg-dev procps
	@scripts/install-packages cmake meson autoconf automake libtool pkg-config debootstrap ccache lcov chromium
	@scripts/install-packages libyaml-dev m4 bison flex apt-file git-lfs dropbear-bin openssh-client
	@scripts/install-packages default-jdk-headless libncurses-dev tmux less vim-tiny golang-github-pkg-errors-dev
	@scripts/install-toolchains
	PATH="$(CURDIR)/.tools/go/bin:$$PATH" $(BIN)/pytest -n $(JOBS) --dist loadscope --no-loadscope-reorder $(ARGS)

# Each makes a virtualenv of its own, runs tests/smoke.py there, and removes it.
test-floors: .venv/installed
	@scripts/install-packages gcc libc6-dev bubblewrap strace faketime
	UV=$(BIN)/uv scripts/smoke-test $(PYTHON) lowest-direct $(ARGS)

test-newest: .venv/installed
	@scripts/install-packages gcc libc6-dev bubblewrap strace faketime
	UV=$(BIN)/uv scripts/smoke-test $(NEWEST_PYTHON) highest $(ARGS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || scripts/install-packages python3-venv
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt --editable '.[dev]'
	@touch $@

# Targets that install what they need, through scripts/setup. Each builds in a
# second make, which sees the libraries that setup has just installed.
JOBS ?= $(shell nproc)
TESTS ?= tests/integration
# One more than two cores need, since tests also wait.
TEST_WORKERS ?= 3
FUZZ_SECONDS ?= 30
FUZZ_TARGETS ?= $(patsubst tests/fuzz/%.c,%,$(wildcard tests/fuzz/*.c))

PYTHON = BUILD=$(BUILD) scripts/python
RUN_TESTS = $(PYTHON) tests/run.py $(TESTS) -n $(TEST_WORKERS)
DATABASE_TESTS = tests/integration/database
QUIET_PARALLEL = --no-print-directory --silent $(if $(filter -j%,$(MAKEFLAGS)),,-j$(JOBS))
ORACLE_MYSQL = $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/diffsync/mysql
# That client needs the newer OpenSSL beside it.
ORACLE_LIBS = $(addprefix $(ORACLE_MYSQL)/lib/,libmysqlclient.so libcrypto.so) \
	-Wl,-rpath,$(ORACLE_MYSQL)/lib

C_FILES = $(wildcard cmd/*/*.[ch] common/*/*.[ch] common/*/*/*.[ch] tests/*/*.[ch])
SHELL_FILES = $(shell grep -rlE '^.!/(usr/)?bin/(env )?(ba)?sh' scripts .ci)

.PHONY: demo bench test test-crash test-sanitize test-compat test-mysql-oracle test-live fuzz run-fuzzers \
	lint lint-c-format lint-c lint-shell lint-man lint-python

demo:
	@scripts/setup demo
	@$(MAKE) $(QUIET_PARALLEL) all
	@BUILD=$(BUILD) scripts/sandbox --only postgres,google scripts/demo

# make bench BENCH='postgres --rows 200000'; BENCH=--help lists the options.
bench:
	@scripts/setup bench
	@$(MAKE) $(QUIET_PARALLEL) all
	@$(PYTHON) -m bench $(BENCH)

test:
	@scripts/setup test
	@$(MAKE) $(QUIET_PARALLEL) all unit-programs
	@$(RUN_TESTS) $(UNIT_PROGRAMS:%=--unit=%)

# The long form of the crash test: this many faults for each database and mode.
test-crash: export DIFFSYNC_CRASH_FAULTS ?= 170
# And of the model test: this many sequences for each database.
test-crash: export DIFFSYNC_MODEL_SEQUENCES ?= 500
test-crash:
	@scripts/setup test
	@$(MAKE) $(QUIET_PARALLEL) all
	@$(PYTHON) tests/run.py tests/integration/bigquery/test_crash.py tests/integration/lake/test_lake_crash.py \
		-n $(TEST_WORKERS) --timeout=3600 -rP
	@$(PYTHON) tests/run.py tests/integration/diffsync/test_model.py -n $(TEST_WORKERS) --timeout=900

test-sanitize:
	@$(MAKE) --no-print-directory test BUILD=$(BUILD)/sanitize SANITIZE=1

# PostgreSQL 18. Then Oracle's server with the usual build, and with a build on Oracle's client library.
test-compat: TEST_WORKERS = 2 # each starts its own Trino
test-compat:
	@scripts/setup compat
	@$(MAKE) $(QUIET_PARALLEL) all
	@DIFFSYNC_TEST_POSTGRES=18 $(PYTHON) tests/run.py $(DATABASE_TESTS) -n $(TEST_WORKERS) \
		-m 'not mysql and not compat'
	@DIFFSYNC_TEST_MYSQL=oracle $(RUN_TESTS) -m 'mysql or compat'
	@$(MAKE) $(QUIET_PARALLEL) test-mysql-oracle BUILD=$(BUILD)/oracle \
		MYSQL_CFLAGS=-I$(ORACLE_MYSQL)/include/mysql \
		MYSQL_LIBS='$(ORACLE_LIBS)'

test-mysql-oracle: all
	@DIFFSYNC_TEST_MYSQL=oracle $(RUN_TESTS) -m mysql

# Creates and drops datasets in a real project, which is billed for the queries.
test-live:
	@test -n "$$DIFFSYNC_LIVE_PROJECT" && test -f "$$DIFFSYNC_LIVE_CREDENTIALS" || { \
		echo 'test-live: set DIFFSYNC_LIVE_PROJECT to a Google Cloud project that may be billed,' \
			'and DIFFSYNC_LIVE_CREDENTIALS to a key file with roles/bigquery.user in it' >&2; \
		exit 2; }
	@scripts/setup test
	@$(MAKE) $(QUIET_PARALLEL) all
	@$(RUN_TESTS) -m 'live and not compat' --timeout=1800 \
		--live-project="$$DIFFSYNC_LIVE_PROJECT" --live-credentials="$$DIFFSYNC_LIVE_CREDENTIALS"

fuzz:
	$(if $(FUZZ_TARGETS),,$(error there is no tests/fuzz/*.c))
	@scripts/setup fuzz
	@$(MAKE) $(QUIET_PARALLEL) run-fuzzers BUILD=$(BUILD)/fuzz CC=clang SANITIZE=1 \
		CFLAGS='-O1 -g -fsanitize=fuzzer-no-link'

run-fuzzers: $(FUZZ_TARGETS:%=fuzz-%)

$(BUILD)/fuzzers/%: $(BUILD)/obj/tests/fuzz/%.o $(LIBRARY)
	@mkdir -p $(@D)
	$(LINK) -fsanitize=fuzzer

# Seeds in tests/fuzz/NAME/ and words in tests/fuzz/NAME.dict are optional.
fuzz-%: $(BUILD)/fuzzers/%
	@mkdir -p $<.corpus
	@$< -max_total_time=$(FUZZ_SECONDS) -timeout=10 -artifact_prefix=$<. \
		$(addprefix -dict=,$(wildcard tests/fuzz/$*.dict)) $<.corpus $(wildcard tests/fuzz/$*/) \
		>$<.log 2>&1 || { tail -n 80 $<.log; exit 1; }
	@echo "$*: $$(tail -n 1 $<.log)"

lint:
	@scripts/setup lint
	@$(MAKE) $(QUIET_PARALLEL) --keep-going --output-sync \
		lint-c-format lint-shell lint-man lint-python lint-c

lint-c-format:
	clang-format --dry-run --Werror $(C_FILES)

# One file: make tidy/common/base/buf.c
lint-c: $(addprefix tidy/,$(filter %.c,$(C_FILES)))

tidy/%: %
	@out=$$(clang-tidy --quiet $< -- $(COMPILE_FLAGS) 2>&1) || { printf '%s\n' "$$out"; exit 1; }

lint-shell:
	shellcheck $(SHELL_FILES)

# At level style, mandoc would also look for every cross-referenced page on this machine.
lint-man:
	mandoc -Tlint -Wwarning $(wildcard man/*.[1-9]) </dev/null

lint-python:
	$(PYTHON) -m ruff check --quiet
	$(PYTHON) -m ruff format --quiet --diff
	$(PYTHON) -m mypy --no-error-summary

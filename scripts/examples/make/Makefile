# `make -j4 -k` syncs four tables at a time, and goes on past one that fails.
# `make users` syncs one. The password comes from PGPASSWORD or ~/.pgpass.
export DB ?= postgres://sync@db.example.com/shop
export DATASET ?= my-project.shop
export STATE ?= gs://ops/state

MERGED := users orders
REPLACED := plans

.PHONY: all $(MERGED) $(REPLACED)
all: $(MERGED) $(REPLACED)

$(MERGED):
	state-get "$$STATE/$@" | \
		db-extract "$$DB" --table $@ --cursor updated_at --state - | \
		to-ndjson | gzip-chunk | \
		bq-load "$$DATASET.$@" | bq-merge | \
		state-put "$$STATE/$@"

$(REPLACED):
	db-extract "$$DB" --table $@ | to-ndjson | gzip-chunk | \
		bq-load "$$DATASET.$@" --mode replace

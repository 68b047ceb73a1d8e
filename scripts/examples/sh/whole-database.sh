#!/bin/sh
# Sync the tables in tables.tsv, beside this file. The crontab there sets the variables.
# diffsync always ends with a table of results, so show it, for cron to mail, only after a failure.
set -u
export DIFFSYNC_DB_URL="$DB"

report=$(diffsync "$DATASET" --tables "$(dirname "$0")/tables.tsv" --state "$STATE" \
	--metrics diffsync.prom 2>&1 >>receipts.ndjson) && exit
status=$?
printf '%s\n' "$report" >&2
exit $status

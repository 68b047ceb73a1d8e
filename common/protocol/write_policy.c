#include "protocol/write_policy.h"

#include "base/calendar.h"

#define CLOCK_SKEW (5 * SECOND) /* between a healthy source and this machine */

enum rule {
	REJECT,
	ACCEPT,
	NEEDS_ALLOW_FILTERED,
	/* A sync may restart its table, but a later run of it holds only that run's rows. */
	NEEDS_FIRST_RUN,
	NEEDS_DEDUPLICATION,
};

#define MERGE_HINT "for BigQuery, leave out --mode and put bq-merge after bq-load"

/* To replace partitions is to state that a filter leaves each of them complete. */
static const struct content_policy {
	enum rule by_mode[WRITE_REPLACE_PARTITIONS + 1];
	const char *description, *hint;
} policies[] = {
	[CONTENT_FULL] = {{ACCEPT, ACCEPT, ACCEPT, ACCEPT}, "every row", NULL},
	[CONTENT_FILTERED] = {{ACCEPT, ACCEPT, NEEDS_ALLOW_FILTERED, ACCEPT},
			      "only the rows of a query or filter (scope 'filtered')",
			      "or replace only the partitions that it covers, or append or merge"},
	[CONTENT_FILTERED_AGAIN] = {{ACCEPT, NEEDS_DEDUPLICATION, NEEDS_ALLOW_FILTERED, ACCEPT},
				    "the rows of a query or filter on every run (scope 'filtered')",
				    "give db-extract --cursor COL --settled; or, " MERGE_HINT},
	[CONTENT_SAMPLE] = {{ACCEPT, ACCEPT, NEEDS_ALLOW_FILTERED, NEEDS_ALLOW_FILTERED},
			    "only a sample of the rows (scope 'filtered')",
			    "or extract without --max-rows"},
	[CONTENT_KEY_RANGE] = {{ACCEPT, NEEDS_DEDUPLICATION, REJECT, REJECT},
			       "one batch of a load by --max-rows",
			       "extract without --max-rows and --state; or, " MERGE_HINT},
	[CONTENT_CHANGES] = {{ACCEPT, REJECT, REJECT, REJECT},
			     "the changes past a cursor (scope 'changes')",
			     "to append, give db-extract --settled; to replace, extract without "
			     "--cursor; or, " MERGE_HINT},
	[CONTENT_SETTLED] = {{ACCEPT, ACCEPT, NEEDS_FIRST_RUN, REJECT},
			     "the new rows past a cursor (scope 'changes')",
			     "use --mode append, or extract without --cursor"},
	[CONTENT_NEW_FILES] = {{ACCEPT, NEEDS_DEDUPLICATION, NEEDS_FIRST_RUN, REJECT},
			       "only the records that are new since its state (scope 'changes')",
			       "in a lake, use --mode append; " MERGE_HINT},
	[CONTENT_DELETES] = {{ACCEPT, REJECT, REJECT, REJECT},
			     "deletes, which only a merge can apply",
			     "replace the table from a full extract; or, " MERGE_HINT},
	[CONTENT_KEYS] = {{REJECT, REJECT, REJECT, REJECT},
			  "only keys",
			  "extract every column, or put bq-diff after db-extract to find deleted "
			  "rows"},
};

enum stream_content stream_content_from_header(const struct header *header)
{
	if (schema_find(&header->schema, DELETED_COLUMN) >= 0)
		return CONTENT_DELETES;
	if (header->scope == SCOPE_KEYS)
		return CONTENT_KEYS;
	if (header->settled_column)
		return CONTENT_SETTLED;
	if (header->cursor)
		return CONTENT_CHANGES;
	if (header->scope == SCOPE_CHANGES)
		return header->state ? CONTENT_NEW_FILES : CONTENT_CHANGES;
	if (header->is_row_limited)
		return header->state ? CONTENT_KEY_RANGE : CONTENT_SAMPLE;
	if (header->scope == SCOPE_FULL)
		return CONTENT_FULL;
	return header->state ? CONTENT_FILTERED_AGAIN : CONTENT_FILTERED;
}

struct write_request write_request_from_header(const struct header *header, enum write_mode mode,
					       struct write_permissions permissions)
{
	return (struct write_request){
		.mode = mode,
		.content = stream_content_from_header(header),
		.permissions = permissions,
		.is_unmarked = header->unmarked,
		.is_first_run = !sync_state_get_position(header->state),
	};
}

static bool is_replacement(const struct write_request *request)
{
	return request->mode == WRITE_REPLACE || request->mode == WRITE_REPLACE_PARTITIONS;
}

static enum rule find_rule(const struct write_request *request)
{
	return policies[request->content].by_mode[request->mode];
}

static bool is_rule_satisfied(const struct write_request *request)
{
	switch (find_rule(request)) {
	case ACCEPT:
		return true;
	case NEEDS_ALLOW_FILTERED:
		return request->permissions.allow_filtered;
	case NEEDS_FIRST_RUN:
		return request->permissions.allow_filtered && request->is_first_run;
	case NEEDS_DEDUPLICATION:
		return request->deduplicates_reruns;
	default:
		return false;
	}
}

static int reject_content(const struct write_request *request, struct error *err)
{
	const struct content_policy *policy = &policies[request->content];
	const char *consequence = "";

	if (is_replacement(request))
		consequence = ", but replacing needs every row that it covers";
	else if (request->mode == WRITE_APPEND && request->content < CONTENT_DELETES)
		consequence = ", and an append would add some of them twice";
	error_set(err, ERR_USAGE, "the stream holds %s%s", policy->description, consequence);
	if (find_rule(request) == NEEDS_ALLOW_FILTERED)
		error_add_hint(
			err, "if these rows are all that the table should hold: --allow-filtered");
	error_add_hint(err, "%s", policy->hint);
	if (find_rule(request) == NEEDS_FIRST_RUN)
		error_add_hint(err,
			       "to fill the table anew, run 'state-put --reset', and give the next "
			       "run --mode replace --allow-filtered");
	return -1;
}

int write_policy_check_stream(const struct write_request *request, struct error *err)
{
	bool removes_rows = is_replacement(request) || request->content == CONTENT_DELETES;

	if (!is_rule_satisfied(request))
		return reject_content(request, err);
	if (!removes_rows || !request->is_unmarked || request->permissions.trust_input)
		return 0;
	error_set(err, ERR_USAGE, "the input had no markers, so nothing shows that it is complete");
	return error_add_hint(err, "if you know that it is, --trust-input lets it remove rows; "
				   "--mode append only adds");
}

int write_policy_check_history(const struct write_request *request, const char *history,
			       struct error *err)
{
	/* That requires a reset and two options, which say the same. */
	bool restarts_sync = find_rule(request) == NEEDS_FIRST_RUN;

	if (!history || !is_replacement(request) || restarts_sync ||
	    request->permissions.discard_history)
		return 0;
	error_set(err, ERR_FAILED,
		  "the table holds %s, which a replace would erase and the source cannot supply",
		  history);
	error_add_hint(err, "write to it as the earlier runs did, or name another table");
	return error_add_hint(err, "to erase them, give --discard-history");
}

int write_policy_check_row_count(const struct write_request *request, uint64_t row_count,
				 struct error *err)
{
	if (row_count || !is_replacement(request) || request->permissions.allow_empty)
		return 0;
	error_set(err, ERR_FAILED, "the stream has no rows, so the table is not replaced");
	return error_add_hint(err, "to empty it, give --allow-empty");
}

int write_policy_reject_snapshot(struct snapshot_conflict conflict, struct error *err)
{
	char ours[TIME_BUFFER_SIZE], theirs[TIME_BUFFER_SIZE];

	if (conflict.lag_hint) {
		error_set(err, ERR_FAILED,
			  "the source is a replica with an unknown lag, so its rows may be older "
			  "than the table's");
		return error_add_hint(
			err, "state the longest lag, as in 'db-extract --lookback 1h', or %s",
			conflict.lag_hint);
	}
	/* An overlapping run took its snapshot between this run's start and now. */
	bool is_overlap = conflict.later_snapshot >= conflict.read_started - CLOCK_SKEW &&
			  conflict.later_snapshot <= time_get_now() + CLOCK_SKEW;
	error_set(err, is_overlap ? ERR_CONFLICT : ERR_RETRY,
		  "these rows were read at %s, but a run with a later snapshot, %s, has written to "
		  "the table",
		  format_timestamp(ours, conflict.snapshot),
		  format_timestamp(theirs, MIN(conflict.later_snapshot, LATEST_TIME)));
	if (is_overlap)
		return error_add_hint(err, "no row was changed; run the whole pipeline again");
	return error_add_hint(
		err,
		"the source's clock has been set back, or the source is a replica that "
		"lags; nothing is lost, and runs succeed again once the source is past %s",
		theirs);
}

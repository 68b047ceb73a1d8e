/* The options that bq-load and bq-merge share, and the settings that they become. Those given to
 * bq-load reach bq-merge in the receipt. */
#pragma once
#include "base/json.h"
#include "cli/cli.h"
#include "protocol/ownership.h"
#include "protocol/redaction.h"

/* Starts as {0}. */
struct bq_options {
	struct list key, cluster_by, types, labels, reveal;
	const char *partition_by, *description, *schema, *timezone, *location, *billing_project;
	const char *soft_delete;	    /* bq-merge only */
	struct ownership_request ownership; /* bq-diff and bq-load only */
	int64_t partition_expiry;
	uint64_t max_bytes_billed;
	int priority;
	bool require_partition_filter, no_cluster, allow_lossy, create_dataset, dry_run;
	bool allow_key_change;
};

/* clang-format off */
#define BQ_OWNER_OPTIONS(o) \
	CLI_TEXT("owner", "ID", &(o)->ownership.owner, OWNER_HELP), \
	CLI_FLAG("adopt", &(o)->ownership.adopt, ADOPT_HELP)

#define BQ_OPTIONS(o) \
	CLI_NAMES("key", &(o)->key, "the columns that identify a row (the stream's key)"), \
	CLI_FLAG("allow-key-change", &(o)->allow_key_change, \
		 "merge by another key than the earlier merges"), \
	CLI_TEXT("partition-by", "SPEC", &(o)->partition_by, \
		 "COL[:hour|day|month|year] or COL:START:END:INTERVAL"), \
	CLI_DURATION("partition-expiry", &(o)->partition_expiry, \
		     "how long a new table keeps each partition"), \
	CLI_FLAG("require-partition-filter", &(o)->require_partition_filter, \
		 "make queries on a new table name their partitions"), \
	CLI_NAMES("cluster-by", &(o)->cluster_by, "the clustering of a new table (the key)"), \
	CLI_FLAG("no-cluster", &(o)->no_cluster, "do not cluster a new table"), \
	CLI_TEXT("description", "TEXT", &(o)->description, "the description of a new table"), \
	CLI_LIST("type", "COL=TYPE", &(o)->types, "a column's BigQuery type, such as JSON"), \
	CLI_TEXT("schema", "FILE", &(o)->schema, "the table's columns, in bq's JSON format"), \
	CLI_NAMES("reveal", &(o)->reveal, REVEAL_HELP), \
	CLI_FLAG("allow-lossy", &(o)->allow_lossy, "accept casts that can lose digits"), \
	CLI_TEXT("timezone", "ZONE", &(o)->timezone, "the zone for casts to and from TIMESTAMP"), \
	CLI_FLAG("create-dataset", &(o)->create_dataset, "create the dataset if it is missing"), \
	CLI_TEXT("location", "LOCATION", &(o)->location, "where the dataset is, or is to be"), \
	CLI_TEXT("billing-project", "ID", &(o)->billing_project, \
		 "the project that runs the jobs (the table's)"), \
	CLI_LIST("label", "NAME=VALUE", &(o)->labels, "a label for every job"), \
	CLI_CHOICE("priority", "interactive|batch", &(o)->priority, "of queries"), \
	CLI_SIZE("max-bytes-billed", &(o)->max_bytes_billed, "fail a query that would bill more"), \
	CLI_FLAG("dry-run", &(o)->dry_run, "show what would happen, and change nothing")
/* clang-format on */

/* Owns its members, any of which may be NULL. */
struct bq_settings {
	json_t *key, *reveal;	/* arrays of column names */
	json_t *schema, *types; /* arrays of fields */
	json_t *table;		/* members for the resource of a new table */
	json_t *labels;
	char *timezone, *location, *billing_project, *priority, *max_bytes_billed, *soft_delete;
	char *owner;
	bool allow_lossy, allow_key_change, create_dataset, adopt;
	json_t *other_members;
};

/* Validates `options`, reads --schema and returns the settings as JSON, or NULL on failure. */
json_t *bq_settings_new(const struct bq_options *options, struct error *err);
struct bq_settings bq_settings_from_json(const json_t *object);
json_t *bq_settings_to_json(const struct bq_settings *settings);
/* Completes `settings` with `defaults`, the settings of a receipt, and validates the result. */
MUST_CHECK int bq_settings_inherit(struct bq_settings *settings, const json_t *defaults,
				   struct error *err);
void bq_settings_release(struct bq_settings *settings);

/* Whether a stream can be compared with its target, and by which columns. */
#pragma once
#include "bigquery/target.h"
#include "diff/row_hash.h"
#include "options.h"
#include "protocol/header.h"

/* Starts as {0}. */
struct comparison_plan {
	struct row_hasher hasher;
	struct list uncompared;
	struct list new_columns;     /* that --check found in the stream, and not in the table */
	bool has_uncompared_columns; /* --ignore does not name all of `uncompared` */
	size_t redacted_count; /* the hasher's last columns: excluded ones that the target still has
				*/
	bool keys_only;
	bool keyless; /* every column is in the key, and a row may have copies */
	const json_t *row_version, *soft_delete; /* fields of the target, or NULL */
};

/* Fills in `plan`, and applies --key and --timezone to `header`. */
MUST_CHECK int comparison_plan_build(struct comparison_plan *plan,
				     const struct bq_diff_options *options, struct header *header,
				     const struct bq_target *target, struct error *err);
void comparison_plan_release(struct comparison_plan *plan);

/* The columns: those that are given beforehand, then those that the records show. */
#pragma once
#include "base/list.h"
#include "field_profile.h"

struct column_plan_options {
	const char *schema_file;
	struct list key, types, renames;
};

struct planned_column {
	char *member; /* the name in the records, or NULL if none has it */
	bool is_typed;
	bool normalizes_numbers; /* although typed: --schema describes a mixed column */
	bool quotes_json;	 /* a string holds the column's JSON, as to-ndjson writes it */
	bool is_number;		 /* by the begin marker, which does not say how wide */
	struct type_statistics statistics;
};

/* Starts as {0}. */
struct column_plan {
	struct schema schema;
	struct planned_column *columns;
	bool is_empty;	     /* there are no records */
	bool continues_sync; /* so an earlier batch has shown any misspelt --type */
	json_t *indexes;     /* of columns, by folded name */
	json_t *renames;     /* by the name in the records */
	json_t *types;	     /* by the name that the user gave */
};

/* Applies the options and the header before any record is read, so that usage errors are reported
 * early. */
MUST_CHECK int column_plan_init(struct column_plan *plan, const struct column_plan_options *options,
				const struct header *header, struct error *err);
/* Determines each column's name and type, and the key. Removes the binary-value counters from
 * `counters`. */
MUST_CHECK int column_plan_finish(struct column_plan *plan,
				  const struct column_plan_options *options,
				  struct record_profiler *const *profilers, size_t count,
				  json_t *counters, struct error *err);
/* For --print-schema: describes each mixed column so that --schema renders the same values. */
void column_plan_describe_mixed_columns(struct column_plan *plan);
/* The index of the column for a member of the records, or -1. */
int column_plan_find_index(const struct column_plan *plan, const char *member);
void column_plan_release(struct column_plan *plan);

#include "protocol/redaction.h"

#include "base/digest.h"
#include "base/shell_hint.h"
#include "protocol/column_name.h"

/* Labels are few, so one hash stands for all the columns that a select list omits from a wide
 * table. It is no hexadecimal number, and so no column's hash. */
#define MAX_OMITTED_HASHES 70
#define WILDCARD_HASH "zzzzzzzz"
#define WILDCARD_NAME "*"

/* Targets store these, so the rule can never change. */
static const char *hash_column_name(char hash[SHA256_HEX_BUFFER_SIZE], const char *column)
{
	char *mapped = column_name_map(column), *folded = column_name_fold(mapped);

	compute_sha256_hex(hash, folded, strlen(folded));
	hash[COLUMN_HASH_LENGTH] = '\0';
	free(mapped);
	free(folded);
	return hash;
}

static void add_hash(json_t *hashes, const char *hash)
{
	if (hash && strlen(hash) == COLUMN_HASH_LENGTH && !json_array_has(hashes, hash))
		json_array_append_new(hashes, json_string(hash));
}

void redaction_add_column(json_t **hashes, const char *column)
{
	char hash[SHA256_HEX_BUFFER_SIZE];

	*hashes = *hashes ? *hashes : json_array();
	add_hash(*hashes, hash_column_name(hash, column));
}

bool redaction_has_column(const json_t *hashes, const char *column)
{
	char hash[SHA256_HEX_BUFFER_SIZE];

	return json_array_size(hashes) && json_array_has(hashes, hash_column_name(hash, column));
}

static void add_stream_hashes(json_t *hashes, struct redactions stream)
{
	json_t *item;
	size_t i;

	json_array_foreach(stream.redacted, i, item)
		add_hash(hashes, json_string_value(item));
	if (json_array_size(stream.omitted) > MAX_OMITTED_HASHES) {
		add_hash(hashes, WILDCARD_HASH);
		return;
	}
	json_array_foreach(stream.omitted, i, item)
		add_hash(hashes, json_string_value(item));
}

json_t *redaction_merge(const json_t *target_hashes, struct redactions stream,
			const json_t *revealed)
{
	json_t *merged = json_array(), *revealed_hashes = json_array(), *item;
	size_t i;

	json_array_foreach(revealed, i, item)
		redaction_add_column(&revealed_hashes, json_string_value(item) ?: "");
	if (json_array_has(revealed, WILDCARD_NAME))
		add_hash(revealed_hashes, WILDCARD_HASH);
	json_array_foreach(target_hashes, i, item)
		if (json_is_string(item) &&
		    !json_array_has(revealed_hashes, json_string_value(item)))
			add_hash(merged, json_string_value(item));
	add_stream_hashes(merged, stream);
	json_decref(revealed_hashes);
	return merged;
}

static int check_name(const json_t *merged, struct redactions stream, const char *column,
		      struct error *err)
{
	/* An omitted column's name may have gone to another column, by --rename. */
	if (!column || !redaction_has_column(merged, column) ||
	    redaction_has_column(stream.redacted, column) ||
	    redaction_has_column(stream.omitted, column))
		return 0;
	error_set(err, ERR_FAILED,
		  "earlier runs excluded, masked or did not select column '%s', and this one would "
		  "send it",
		  column);
	error_add_hint(err,
		       "to keep it hidden, give db-extract the same --exclude, --mask or --select");
	return error_add_argument_hint(err, "to send it from now on, give this tool once: --reveal",
				       "%s", column);
}

static int reject_unselected(struct error *err)
{
	error_set(
		err, ERR_FAILED,
		"earlier runs selected a few columns of a wide table, and this one has no --select");
	error_add_hint(err, "to keep the other columns hidden, give db-extract the same --select");
	return error_add_hint(
		err, "to send them from now on, give this tool --reveal '" WILDCARD_NAME "' once");
}

int redaction_check_columns(const json_t *merged, struct redactions stream, const json_t *columns,
			    struct error *err)
{
	const json_t *item;
	size_t i;

	if (!json_array_size(merged))
		return 0;
	if (!columns) {
		error_set(err, ERR_FAILED,
			  "earlier runs excluded or masked a column that these records may hold");
		return error_add_hint(err, "give db-extract the same --exclude and --mask, or let "
					   "from-ndjson name the columns");
	}
	if (json_array_has(merged, WILDCARD_HASH) && !stream.omitted)
		return reject_unselected(err);
	json_array_foreach(columns, i, item)
		if (check_name(merged, stream, json_get_text(item, "name"), err) < 0)
			return -1;
	json_array_foreach(stream.renamed, i, item)
		if (check_name(merged, stream, json_string_value(item), err) < 0)
			return -1;
	return 0;
}

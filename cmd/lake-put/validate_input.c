#include "validate_input.h"

#include "lake/owner.h"
#include "stream/chunks.h"

static bool is_filtered_without_state(const struct header *header)
{
	return header->scope == SCOPE_FILTERED && !header->state && !header->cursor;
}

static int choose_default_mode(struct lake_request *request, const struct header *header,
			       struct error *err)
{
	switch (stream_content_from_header(header)) {
	case CONTENT_FULL:
	case CONTENT_FILTERED:
	case CONTENT_SAMPLE:
		request->mode = LAKE_REPLACE;
		return 0;
	case CONTENT_FILTERED_AGAIN:
	case CONTENT_KEY_RANGE:
		return lake_reject_missing_mode(err);
	default:
		request->mode = LAKE_APPEND;
		return 0;
	}
}

static enum write_mode get_write_mode(enum lake_mode mode)
{
	if (mode == LAKE_REPLACE_PARTITIONS)
		return WRITE_REPLACE_PARTITIONS;
	return mode == LAKE_REPLACE ? WRITE_REPLACE : WRITE_APPEND;
}

int build_lake_request(struct lake_request *request, const struct put_options *options,
		       const struct header *header, struct error *err)
{
	if (!chunks_get_extension(header->format))
		return error_set(err, ERR_USAGE,
				 "the chunks are %s, a format that this program does not know",
				 header->format);
	*request = (struct lake_request){
		.header = header,
		.ownership = options->ownership,
		.revealed_columns = &options->reveal,
		/* While a table has no files, every mode does the same. */
		.requires_new_table = options->mode == OPTION_UNSET &&
				      is_filtered_without_state(header) && !options->allow_filtered,
		.requires_atomic_swap = !options->allow_non_atomic && !options->keep_chunks,
		.allow_repeats = options->allow_repeats,
		.lists_committed_files = options->manifest != NULL,
		.dry_run = options->dry_run || header->dry_run,
	};
	if (delete_guard_parse(&request->delete_guard, options->max_delete,
			       (uint64_t)options->min_guarded_rows, err) < 0)
		return -1;
	if (options->external_files != OPTION_UNSET)
		request->external_files = (enum external_file_policy)options->external_files;
	if (options->mode != OPTION_UNSET)
		request->mode = (enum lake_mode)options->mode;
	else if (choose_default_mode(request, header, err) < 0)
		return -1;
	if (request->mode == LAKE_REPLACE_PARTITIONS && !header->partition_key_count) {
		error_set(err, ERR_USAGE, "the stream has no partitions to replace");
		return error_add_hint(err, "give --partition-by to to-parquet or gzip-chunk");
	}
	const struct write_permissions permissions = {
		.allow_filtered = options->allow_filtered || request->requires_new_table,
		.allow_empty = options->allow_empty,
		.trust_input = options->trust_input,
		.discard_history = options->discard_history,
	};
	request->policy =
		write_request_from_header(header, get_write_mode(request->mode), permissions);
	request->policy.deduplicates_reruns = true;
	return write_policy_check_stream(&request->policy, err);
}

void apply_adoption(struct lake_request *request, const struct put_options *options,
		    const struct lake_table *table)
{
	if (request->requires_new_table || !lake_is_adoption(table, request->ownership))
		return;
	if (options->external_files == OPTION_UNSET)
		request->external_files = EXTERNAL_DELETE;
	request->requires_atomic_swap = false;
	request->policy.permissions.discard_history = true;
}

/* A store can swap only one object atomically, so the chunks of a partition that replaces another
 * are joined into one file. A partition's chunks need not be adjacent in the input: its file is
 * suspended, with the bytes that do not fill a part in a spool, until the end marker. */
#include "assemble.h"

#include "base/memory.h"
#include "base/text.h"
#include "format/parquet/footer_filter.h"

#include <inttypes.h>

/* Past either limit a partition continues in another file. With one more chunk, which is under
 * 8 GiB, a file still has at most UPLOAD_MAX_PARTS parts of 5 MiB. Query engines limit the size of
 * a Parquet footer. */
#define MAX_JOINED_SIZE (40 * GIB)
#define MAX_JOINED_FOOTER_SIZE (8 * MIB)
#define READ_SIZE (128 * KIB)

static size_t count_files(const struct assembler *assembler)
{
	return assembler->files.length / sizeof(void *);
}

static struct output_file *get_file(const struct assembler *assembler, size_t index)
{
	return ((struct output_file **)assembler->files.data)[index];
}

static int suspend_file(struct assembler *assembler, struct output_file *file, struct error *err)
{
	struct buf *buffers[] = {&file->pending, &file->joiner.tail,
				 &file->joiner.parquet.row_groups};

	for (size_t i = 0; i < ARRAY_LENGTH(buffers); i++) {
		size_t length = buffers[i]->length;

		file->spooled[i] = (struct spooled_range){assembler->spool.size, length};
		if (length && spool_write(&assembler->spool, buffers[i]->data, length, err) < 0)
			return -1;
		buf_release(buffers[i]);
	}
	assembler->current = NULL;
	return 0;
}

static int resume_file(struct assembler *assembler, struct output_file *file, struct error *err)
{
	struct buf *buffers[] = {&file->pending, &file->joiner.tail,
				 &file->joiner.parquet.row_groups};

	for (size_t i = 0; i < ARRAY_LENGTH(buffers); i++) {
		struct spooled_range range = file->spooled[i];

		if (range.length &&
		    spool_read(&assembler->spool, range.offset,
			       buf_reserve(buffers[i], range.length), range.length, err) < 0)
			return -1;
		buffers[i]->length = range.length;
	}
	assembler->current = file;
	return 0;
}

static int filter_footer(struct assembler *assembler, struct buf *tail, struct error *err)
{
	size_t length = tail->length;

	if (!parquet_omit_columns(
		    tail, assembler->input->omitted_columns,
		    chunk_reader_get_header(assembler->input->reader)->schema.count)) {
		error_set(err, ERR_FAILED, "a chunk has an invalid Parquet footer");
		return error_add_hint(err, "give the chunks as to-parquet wrote them");
	}
	assembler->staged->omitted_byte_count += length - tail->length;
	return 0;
}

static int finish_file(struct assembler *assembler, struct output_file *file, struct error *err)
{
	int rc = joiner_finish(&file->joiner, &file->pending, err);

	if (rc == 0 && assembler->input->omitted_columns && file->joiner.is_parquet)
		rc = filter_footer(assembler, &file->pending, err);
	file->is_finished = true;
	joiner_release(&file->joiner);
	return rc;
}

static bool should_join_chunks(const struct assembler *assembler, const char *partition_path)
{
	if (assembler->request->mode == LAKE_APPEND)
		return json_object_get(assembler->staged->overwrite_targets, partition_path) !=
		       NULL;
	return !assembler->input->keep_chunks;
}

static struct output_file *create_file(struct assembler *assembler, const char *partition_path)
{
	const struct lake_table *table = assembler->table;
	const struct lake_request *request = assembler->request;
	struct staged_files *staged = assembler->staged;
	struct output_file *file = xmalloc(sizeof(*file));
	const char *overwritten = staged_files_get_target(staged, partition_path);
	char *name = xasprintf("%s-%05" PRIu64 "%s", staged->commit_id.text, staged->file_count,
			       chunks_get_extension(request->header->format));

	*file = (struct output_file){
		.key = overwritten ? lake_table_get_key(table, overwritten)
				   : xasprintf("%s%s%s", table->root, partition_path, name),
		.unique_name = overwritten ? xstrdup(name) : NULL,
		.begin_lock = PTHREAD_MUTEX_INITIALIZER,
		.is_joined = should_join_chunks(assembler, partition_path),
	};
	file->upload = (struct upload){.key = file->key,
				       .unique_name = file->unique_name,
				       .staging_prefix = table->staging_prefix};
	staged_files_add_file(staged, file->key + strlen(table->root), file->unique_name);
	/* The joiner also holds back the footer, for filter_footer(). */
	if (file->is_joined || assembler->input->omitted_columns)
		joiner_init(&file->joiner, chunk_reader_get_header(assembler->input->reader));
	if (file->is_joined) {
		json_object_set_new(assembler->joined_files, partition_path,
				    json_integer((json_int_t)count_files(assembler)));
	}
	buf_add(&assembler->files, &file, sizeof(void *));
	free(name);
	return file;
}

/* The unfinished file of the next chunk's partition, or NULL. */
static struct output_file *find_joined_file(const struct assembler *assembler)
{
	const json_t *index = json_object_get(assembler->joined_files, assembler->chunk.name);
	struct output_file *file =
		index ? get_file(assembler, (size_t)json_integer_value(index)) : NULL;

	return file && !file->is_finished ? file : NULL;
}

static int read_chunk_header(struct assembler *assembler, struct error *err)
{
	int status = chunk_reader_next_chunk(assembler->input->reader, &assembler->chunk, err);

	assembler->has_next_chunk = status > 0;
	assembler->has_input_ended = status == 0;
	if (status <= 0)
		return status;
	*basename(assembler->chunk.name) = '\0';
	if (!text_starts_with(assembler->chunk.name, assembler->table->shard_path))
		return error_set(
			err, ERR_FAILED,
			"the stream has --source-id '%s', but a chunk is in the partition '%s'",
			assembler->table->shard_id, assembler->chunk.name);
	if (assembler->staged->file_count)
		return 0;
	staged_files_assign_id(assembler->staged, assembler->table, assembler->request,
			       assembler->chunk.name);
	return staged_files_register_run(assembler->staged, assembler->table, err);
}

static int begin_chunk(struct assembler *assembler, struct error *err)
{
	struct output_file *file = find_joined_file(assembler);

	if (assembler->current && assembler->current != file) {
		if (assembler->spool.size >= assembler->max_spool_size)
			return finish_file(assembler, assembler->current, err);
		return suspend_file(assembler, assembler->current, err);
	}
	if (!file)
		file = assembler->current = create_file(assembler, assembler->chunk.name);
	else if (!assembler->current && resume_file(assembler, file, err) < 0)
		return -1;
	assembler->has_next_chunk = false;
	assembler->unread_size = assembler->chunk.size;
	return joiner_begin_chunk(&file->joiner, assembler->chunk.size, &file->pending, err);
}

static int read_chunk_data(struct assembler *assembler, struct error *err)
{
	struct output_file *file = assembler->current;
	size_t length = (size_t)MIN(assembler->unread_size, READ_SIZE);
	char block[READ_SIZE];

	assembler->unread_size -= length;
	if (chunk_reader_read(assembler->input->reader, block, length, err) < 0)
		return -1;
	return joiner_add_bytes(&file->joiner, block, length, &file->pending, err);
}

static bool accepts_chunks(const struct output_file *file)
{
	return file->is_joined && file->joiner.output_size < MAX_JOINED_SIZE &&
	       file->joiner.parquet.row_groups.length < MAX_JOINED_FOOTER_SIZE;
}

/* Takes one step towards the next part. */
static int advance_input(struct assembler *assembler, struct error *err)
{
	struct output_file *file = assembler->current;

	if (assembler->unread_size)
		return read_chunk_data(assembler, err);
	if (file && (assembler->has_input_ended || !accepts_chunks(file)))
		return finish_file(assembler, file, err);
	if (assembler->has_next_chunk)
		return begin_chunk(assembler, err);
	if (!assembler->has_input_ended)
		return read_chunk_header(assembler, err);
	file = get_file(assembler, assembler->drained_count++);
	return file->is_finished ? 0 : resume_file(assembler, file, err);
}

static void cut_part(struct assembler *assembler, struct file_part *part)
{
	struct output_file *file = assembler->current;
	size_t length = MIN(file->pending.length, assembler->part_size);
	struct buf rest = part->data;

	part->data = file->pending;
	rest.length = 0;
	if (part->data.length > length)
		buf_add(&rest, part->data.data + length, part->data.length - length);
	file->pending = rest;
	part->file = file;
	part->part = (struct upload_part){++file->part_count,
					  file->size,
					  {.data = buf_get_text(&part->data), .length = length}};
	part->is_last = rest.length == 0;
	file->size += length;
	assembler->staged->byte_count += length;
	if (!part->is_last)
		return;
	buf_release(&file->pending);
	assembler->current = NULL;
}

int assembler_read_part(struct assembler *assembler, struct file_part *part, struct error *err)
{
	if (!assembler->joined_files) {
		assembler->joined_files = json_object();
		assembler->max_spool_size = spool_get_free_disk_limit();
	}
	for (;;) {
		const struct output_file *file = assembler->current;

		if (file && (file->is_finished || file->pending.length > assembler->part_size)) {
			cut_part(assembler, part);
			return 1;
		}
		if (!file && assembler->has_input_ended &&
		    assembler->drained_count == count_files(assembler))
			return 0;
		if (advance_input(assembler, err) < 0)
			return -1;
	}
}

void assembler_release(struct assembler *assembler)
{
	for (size_t i = 0; i < count_files(assembler); i++) {
		struct output_file *file = get_file(assembler, i);

		upload_release(&file->upload);
		joiner_release(&file->joiner);
		buf_release(&file->pending);
		free(file->unique_name);
		free(file->key);
		free(file);
	}
	buf_release(&assembler->files);
	json_decref(assembler->joined_files);
	spool_release(&assembler->spool);
}

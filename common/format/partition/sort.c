/* A merge sort by partition path. Rows accumulate in a batch; a full batch goes to the one spool as
 * a run of compressed segments in the order of their paths; the runs and the last batch are merged.
 */
#include "format/partition/sort.h"

#include "format/partition/partition.h"
#include "format/zstd_frame.h"

#include <search.h>

#define BATCH_BYTES (24 * MIB)
#define READ_SIZE (256 * KIB)
#define MAX_RUNS 4096
#define GROUP_OVERHEAD 96 /* its node in the tree, its list entry, and malloc's own */
#define SPOOL_LEVEL (-1)

struct buffered_row {
	uint32_t start, length;
	uint32_t next; /* of its group; 0 ends the list, since the first row follows none */
};

/* The rows of one partition in the batch. */
struct partition_group {
	const char *directory;
	uint32_t first, last;
	char text[];
};

struct sort_batch {
	struct buf text, rows, groups;
	void *tree;
	struct partition_group *recent;
	size_t group_bytes;
	size_t consumed_groups; /* groups */
};

/* On disk its path follows, then a zstd frame. */
struct run_segment {
	uint32_t directory_length, compressed_length, length, rows;
};

struct sorted_run {
	uint64_t at, end; /* `at` is the frame of `segment` */
	struct run_segment segment;
	char directory[PARTITION_PATH_BUFFER_SIZE]; /* empty once the run has ended */
};

enum sorter_phase { FILLING, PASSING_BATCH, MERGING, ENDED };

struct sorter {
	struct reader *in;
	struct digests *digests;
	struct partitioner *partitioner;
	size_t block_size;
	uint64_t max_temp;
	enum sorter_phase phase;
	bool input_ended;
	struct sort_batch batch;
	struct spool spool;
	struct sorted_run *runs;
	size_t run_count;
	char directory[PARTITION_PATH_BUFFER_SIZE]; /* that is being returned, or empty */
	size_t run_index;
	struct lines lines;
	struct buf compressed, unwritten;
	ZSTD_CCtx *compressor;
	ZSTD_DCtx *decompressor;
};

static int compare_groups(const void *a, const void *b)
{
	return strcmp(((const struct partition_group *)a)->directory,
		      ((const struct partition_group *)b)->directory);
}

static void list_group(const void *node, VISIT visit, void *groups)
{
	if (visit == postorder || visit == leaf)
		buf_add(groups, node, sizeof(void *));
}

static void buffer_row(struct sort_batch *b, const char *directory, size_t start, size_t length)
{
	uint32_t number = (uint32_t)(b->rows.length / sizeof(struct buffered_row));
	struct partition_group **found = &b->recent;

	buf_add(&b->rows, &(struct buffered_row){(uint32_t)start, (uint32_t)length, 0},
		sizeof(struct buffered_row));
	if (!b->recent || strcmp(b->recent->directory, directory) != 0)
		found = tfind(&(struct partition_group){.directory = directory}, &b->tree,
			      compare_groups);
	if (found) {
		b->recent = *found;
		((struct buffered_row *)b->rows.data)[b->recent->last].next = number;
		b->recent->last = number;
		return;
	}
	size_t size = strlen(directory) + 1;
	struct partition_group *group = xmalloc(sizeof(*group) + size);
	group->directory = memcpy(group->text, directory, size);
	group->first = group->last = number;
	b->recent = *(struct partition_group **)require_allocation(
		tsearch(group, &b->tree, compare_groups));
	b->group_bytes += size + GROUP_OVERHEAD;
}

static void clear_batch(struct sort_batch *b)
{
	tdestroy(b->tree, free);
	b->text.length = b->rows.length = b->groups.length = 0;
	*b = (struct sort_batch){.text = b->text, .rows = b->rows, .groups = b->groups};
}

static size_t get_batch_size(const struct sort_batch *b)
{
	return b->text.length + b->rows.length + b->group_bytes;
}

static struct partition_group *peek_group(const struct sort_batch *b)
{
	return b->consumed_groups < b->groups.length / sizeof(void *)
		       ? ((struct partition_group **)b->groups.data)[b->consumed_groups]
		       : NULL;
}

/* Moves rows of the next group to `to`, until that has `size` bytes or the group ends. */
static void move_rows(struct sort_batch *b, struct lines *to, size_t size)
{
	struct partition_group *group = peek_group(b);

	do {
		const struct buffered_row *row = (struct buffered_row *)b->rows.data + group->first;

		buf_add(&to->text, b->text.data + row->start, row->length);
		to->count++;
		group->first = row->next;
	} while (group->first && to->text.length < size);
	b->consumed_groups += !group->first;
}

static int buffer_lines(struct sorter *s, struct error *err)
{
	const char *text = s->lines.text.data, *end = text + s->lines.text.length;
	size_t base = s->batch.text.length;

	buf_add(&s->batch.text, text, s->lines.text.length);
	for (const char *line = text, *newline; line < end; line = newline + 1) {
		newline = rawmemchr(line, '\n');
		size_t length = (size_t)(newline - line);
		const char *directory =
			partitioner_find_path(s->partitioner, &s->lines, line, length, err);

		if (!directory)
			return -1;
		buffer_row(&s->batch, directory, base + (size_t)(line - text), length + 1);
	}
	return 0;
}

static int fill_batch(struct sorter *s, struct error *err)
{
	while (!s->input_ended && get_batch_size(&s->batch) < BATCH_BYTES) {
		int got = reader_read_lines(s->in, &s->lines, READ_SIZE, err);

		if (got < 0 || (got > 0 && buffer_lines(s, err) < 0))
			return -1;
		if (got > 0)
			digests_add(s->digests, &s->lines);
		s->input_ended = got == 0;
	}
	if (s->input_ended)
		partitioner_finish(s->partitioner, reader_get_trailer(s->in));
	twalk_r(s->batch.tree, list_group, &s->batch.groups);
	return 0;
}

/* Reads the header before the frame of the segment at `run->at`. */
static int open_segment(struct sorter *s, struct sorted_run *run, struct error *err)
{
	char start[sizeof(run->segment) + sizeof(run->directory)];
	uint64_t left = run->end - run->at;

	run->directory[0] = '\0';
	if (left == 0)
		return 0;
	if (spool_read(&s->spool, run->at, start, MIN(left, sizeof(start)), err) < 0)
		return -1;
	memcpy(&run->segment, start, sizeof(run->segment));
	*(char *)mempcpy(run->directory, start + sizeof(run->segment),
			 run->segment.directory_length) = '\0';
	run->at += sizeof(run->segment) + run->segment.directory_length;
	return 0;
}

static int read_segment(struct sorter *s, struct sorted_run *run, struct lines *to,
			struct error *err)
{
	const struct run_segment *segment = &run->segment;

	s->compressed.length = 0;
	char *frame = buf_reserve(&s->compressed, segment->compressed_length);
	if (spool_read(&s->spool, run->at, frame, segment->compressed_length, err) < 0)
		return -1;
	if (ZSTD_decompressDCtx(s->decompressor, buf_reserve(&to->text, segment->length),
				segment->length, frame,
				segment->compressed_length) != segment->length)
		return error_set(err, ERR_FAILED, "a temporary file is damaged");
	to->text.length += segment->length;
	to->count += segment->rows;
	run->at += segment->compressed_length;
	return open_segment(s, run, err);
}

static int spill_batch(struct sorter *s, struct error *err)
{
	struct buf *out = &s->unwritten;
	uint64_t start = s->spool.size;

	for (const struct partition_group *group; (group = peek_group(&s->batch));) {
		s->lines.text.length = s->lines.count = 0;
		move_rows(&s->batch, &s->lines, s->block_size / 4);
		buf_compress_zstd(&s->compressed, s->compressor, &s->lines.text);
		struct run_segment segment = {
			(uint32_t)strlen(group->directory), (uint32_t)s->compressed.length,
			(uint32_t)s->lines.text.length, (uint32_t)s->lines.count};
		buf_add(out, &segment, sizeof(segment));
		buf_add_text(out, group->directory);
		buf_add(out, s->compressed.data, s->compressed.length);
		if (out->length < READ_SIZE && peek_group(&s->batch))
			continue;
		if (spool_write(&s->spool, out->data, out->length, err) < 0)
			return -1;
		out->length = 0;
	}
	clear_batch(&s->batch);
	s->runs = xreallocarray(s->runs, s->run_count + 1, sizeof(*s->runs));
	s->runs[s->run_count] = (struct sorted_run){.at = start, .end = s->spool.size};
	return open_segment(s, &s->runs[s->run_count++], err);
}

/* Reads input until a block can be returned. */
static int read_input(struct sorter *s, struct error *err)
{
	while (s->phase == FILLING) {
		if (fill_batch(s, err) < 0)
			return -1;
		size_t max_spill_size = get_batch_size(&s->batch) + get_batch_size(&s->batch) / 8;
		/* Input that is in order already, or all one partition, need not visit the disk. */
		if (!s->input_ended && s->batch.groups.length == sizeof(void *))
			s->phase = PASSING_BATCH;
		else if (s->input_ended || s->run_count == MAX_RUNS ||
			 s->spool.size + max_spill_size > s->max_temp)
			s->phase = MERGING;
		else if (spill_batch(s, err) < 0)
			return -1;
	}
	return 0;
}

static size_t count_active_runs(const struct sorter *s)
{
	return s->phase == MERGING ? s->run_count : 0;
}

/* Selects the minimum remaining path, or else the next phase. */
static void choose_directory(struct sorter *s)
{
	const struct partition_group *group = peek_group(&s->batch);
	const char *min = group ? group->directory : "";

	for (size_t i = 0; i < count_active_runs(s); i++)
		if (s->runs[i].directory[0] && (!*min || strcmp(s->runs[i].directory, min) < 0))
			min = s->runs[i].directory;
	memcpy(s->directory, min, strlen(min) + 1);
	s->run_index = 0;
	if (s->directory[0])
		return;
	if (s->phase == MERGING) {
		spool_release(&s->spool);
		s->run_count = 0;
	}
	clear_batch(&s->batch);
	s->phase = s->input_ended ? ENDED : FILLING;
}

static int fill_block(struct sorter *s, struct lines *to, struct error *err)
{
	size_t size = s->block_size - s->block_size / 4; /* a segment may add the rest */

	while (s->directory[0] && to->text.length < size) {
		const struct partition_group *group = peek_group(&s->batch);

		if (s->run_index < count_active_runs(s)) {
			if (strcmp(s->runs[s->run_index].directory, s->directory) != 0)
				s->run_index++;
			else if (read_segment(s, &s->runs[s->run_index], to, err) < 0)
				return -1;
		} else if (group && strcmp(group->directory, s->directory) == 0) {
			move_rows(&s->batch, to, s->block_size);
		} else {
			s->directory[0] = '\0';
		}
	}
	return 0;
}

int sorter_read_block(struct sorter *s, struct partition_block *block, struct error *err)
{
	block->lines.text.length = block->lines.count = block->lines.first = 0;
	while (s->phase != ENDED && block->lines.count == 0) {
		if (read_input(s, err) < 0)
			return -1;
		if (!s->directory[0])
			choose_directory(s);
		memcpy(block->directory, s->directory, sizeof(block->directory));
		if (fill_block(s, &block->lines, err) < 0)
			return -1;
	}
	return block->lines.count > 0;
}

struct sorter *sorter_new(struct reader *in, struct digests *digests, enum stream_kind kind,
			  size_t block_size, uint64_t max_temp)
{
	struct sorter *s = xcalloc(1, sizeof(*s));

	s->in = in;
	s->digests = digests;
	s->partitioner = partitioner_new(reader_get_header(in), kind);
	s->block_size = block_size;
	s->max_temp = max_temp;
	s->compressor = require_allocation(ZSTD_createCCtx());
	s->decompressor = require_allocation(ZSTD_createDCtx());
	ZSTD_CCtx_setParameter(s->compressor, ZSTD_c_compressionLevel, SPOOL_LEVEL);
	return s;
}

void sorter_free(struct sorter *s)
{
	if (!s)
		return;
	partitioner_free(s->partitioner);
	clear_batch(&s->batch);
	buf_release(&s->batch.text);
	buf_release(&s->batch.rows);
	buf_release(&s->batch.groups);
	spool_release(&s->spool);
	free(s->runs);
	buf_release(&s->lines.text);
	buf_release(&s->compressed);
	buf_release(&s->unwritten);
	ZSTD_freeCCtx(s->compressor);
	ZSTD_freeDCtx(s->decompressor);
	free(s);
}

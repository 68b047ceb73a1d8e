#include "stream/chunks.h"

#include "base/io.h"
#include "base/memory.h"
#include "base/text.h"
#include "stream/row.h"

#include <inttypes.h>

struct chunk_reader {
	int fd;
	uint64_t unread; /* of the current member, with its padding */
	uint64_t files, bytes, rows;
	struct header header;
	struct trailer trailer;
};

/* Returns fewer than `size` bytes only at the end of the input. */
static ssize_t read_fully(struct chunk_reader *r, char *data, size_t size, struct error *err)
{
	size_t done = 0;
	ssize_t got = 0;

	while (done < size &&
	       (got = io_read(r->fd, data + done, size - done, "the input", err)) > 0)
		done += (size_t)got;
	return got < 0 ? -1 : (ssize_t)done;
}

static int reject_truncated(const struct chunk_reader *r, struct error *err)
{
	return error_set_truncated(err, "input stopped at chunk %" PRIu64 ": no end marker",
				   r->files);
}

int chunk_reader_read(struct chunk_reader *r, void *data, size_t size, struct error *err)
{
	ssize_t got = read_fully(r, data, size, err);

	if (got < 0)
		return -1;
	r->unread -= (uint64_t)got;
	return (size_t)got == size ? 0 : reject_truncated(r, err);
}

static int skip_unread(struct chunk_reader *r, struct error *err)
{
	char ignored[64 * KIB];

	while (r->unread > 0)
		if (chunk_reader_read(r, ignored,
				      r->unread < sizeof(ignored) ? r->unread : sizeof(ignored),
				      err) < 0)
			return -1;
	return 0;
}

/* The first line of another kind of stream says which stage is missing. */
static int reject_start(struct chunk_reader *r, const char *start, size_t length, struct error *err)
{
	struct buf line = {0};
	ssize_t got = 1;

	buf_add(&line, start, length);
	while (got > 0 && is_marker(line.data, line.length) && line.length <= MARKER_MAX_BYTES &&
	       !memchr(line.data, '\n', line.length)) {
		got = io_read(r->fd, buf_reserve(&line, MIB), MIB, "the input", err);
		line.length += got > 0 ? (size_t)got : 0;
	}
	if (got >= 0)
		reject_input(line.data, line.length, STREAM_CHUNKS, err);
	buf_release(&line);
	return -1;
}

static int reject_damaged(const struct chunk_reader *r, struct error *err)
{
	return error_set(err, ERR_FAILED, "the archive is damaged after chunk %" PRIu64, r->files);
}

/* Returns the type of the header, or -1. */
static int read_tar_header(struct chunk_reader *r, struct tar_member *member, struct error *err)
{
	char block[TAR_BLOCK];
	ssize_t got = skip_unread(r, err) < 0 ? -1 : read_fully(r, block, sizeof(block), err);

	if (got < 0)
		return -1;
	enum tar_type type = got == TAR_BLOCK ? tar_header_parse(block, member) : TAR_DAMAGED;
	if (type != TAR_DAMAGED) {
		r->unread = member->size + tar_get_padding(member->size);
		return (int)type;
	}
	if (!r->header.run[0])
		return reject_start(r, block, (size_t)got, err);
	if (is_marker(block, (size_t)got)) {
		json_decref(marker_parse(block, (size_t)got, err));
		if (err->kind == ERR_UPSTREAM)
			return -1;
	}
	if (got < TAR_BLOCK || !block[0])
		return reject_truncated(r, err);
	return reject_damaged(r, err);
}

static int read_member(struct chunk_reader *r, struct chunk *chunk, struct error *err)
{
	struct tar_member member = {0};
	char extension[TAR_EXTENSION_MAX_SIZE];
	int type;

	while ((type = read_tar_header(r, &member, err)) == TAR_EXTENSION) {
		if (member.size > sizeof(extension))
			return reject_damaged(r, err);
		if (chunk_reader_read(r, extension, member.size, err) < 0)
			return -1;
		if (!tar_extension_parse(extension, member.size, &member))
			return reject_damaged(r, err);
	}
	*chunk = (struct chunk){.size = member.size, .rows = member.rows};
	memcpy(chunk->name, member.name, sizeof(chunk->name));
	return type < 0 ? -1 : 0;
}

static json_t *read_marker(struct chunk_reader *r, uint64_t size, struct error *err)
{
	if (size > MARKER_MAX_BYTES)
		return marker_parse("", size, err); /* which rejects by the length alone */
	char *text = xmalloc(size);
	json_t *marker =
		chunk_reader_read(r, text, size, err) < 0 ? NULL : marker_parse(text, size, err);
	free(text);
	return marker;
}

static int read_header(struct chunk_reader *r, struct error *err)
{
	struct chunk member = {0};

	if (read_member(r, &member, err) < 0)
		return -1;
	if (strcmp(member.name, CHUNKS_BEGIN_NAME) != 0) {
		error_set(err, ERR_USAGE, "the archive does not start with " CHUNKS_BEGIN_NAME);
		return error_add_hint(
			err,
			"give the archive as gzip-chunk or to-parquet wrote it, without repacking");
	}
	json_t *marker = read_marker(r, member.size, err);
	int rc = marker ? header_from_marker(&r->header, marker, STREAM_CHUNKS, err) : -1;
	json_decref(marker);
	if (rc == 0 && !r->header.format)
		return error_set(err, ERR_FAILED, "damaged begin marker: \"format\" is missing");
	return rc;
}

struct chunk_reader *chunk_reader_open(int fd, struct error *err)
{
	struct chunk_reader *r = xcalloc(1, sizeof(*r));

	r->fd = fd;
	io_enlarge_pipe(fd);
	if (read_header(r, err) == 0)
		return r;
	chunk_reader_free(r);
	return NULL;
}

/* An archive closes with two blocks of zeros, and nothing but zeros may follow. */
static int check_archive_end(struct chunk_reader *r, struct error *err)
{
	static const char zeros[2 * TAR_BLOCK];
	char block[sizeof(zeros)];
	ssize_t got = skip_unread(r, err) < 0 ? -1 : read_fully(r, block, sizeof(block), err);

	if (got >= 0 && (size_t)got < sizeof(block))
		return error_set_truncated(err, "input stopped just before the end of the archive");
	while (got > 0 && memcmp(block, zeros, (size_t)got) == 0)
		got = read_fully(r, block, sizeof(block), err);
	if (got <= 0)
		return (int)got;
	return reject_input_after_end(err);
}

static int read_trailer(struct chunk_reader *r, uint64_t size, struct error *err)
{
	json_t *marker = read_marker(r, size, err);
	int rc = marker ? trailer_from_marker(&r->trailer, marker, &r->header, err) : -1;
	int64_t files = json_get_int(marker, "files", -1),
		bytes = json_get_int(marker, "bytes", -1);

	json_decref(marker);
	if (rc < 0)
		return -1;
	if ((uint64_t)files != r->files || (uint64_t)bytes != r->bytes)
		return error_set_truncated(err,
					   "the input has %" PRIu64 " chunks of %" PRIu64
					   " bytes, but its "
					   "end marker counts %" PRId64 " of %" PRId64,
					   r->files, r->bytes, files, bytes);
	if (r->rows != r->trailer.rows)
		return error_set(err, ERR_FAILED,
				 "the chunks have %" PRIu64
				 " rows, but their end marker counts %" PRIu64,
				 r->rows, r->trailer.rows);
	return check_archive_end(r, err);
}

static bool is_valid_name(const struct header *header, const char *name)
{
	if (!text_is_utf8(name))
		return false;
	for (const char *at = name; *at; at++)
		if ((unsigned char)*at < ' ' || *at == '\\')
			return false;
	for (size_t i = 0; i < header->partition_key_count; i++) {
		const char *key = header->partition_keys[i].name, *slash = strchr(name, '/');
		size_t length = strlen(key);

		if (!slash || strncmp(name, key, length) != 0 || name[length] != '=' ||
		    slash <= name + length + 1)
			return false;
		name = slash + 1;
	}
	return *name && *name != '.' && *name != '_' && !strchr(name, '/');
}

static int reject_name(const char *name, struct error *err)
{
	struct buf quoted = {0};

	buf_add_excerpt(&quoted, name, strlen(name));
	error_set(err, ERR_FAILED, "the archive holds %s, which is not the name of a chunk",
		  buf_get_text(&quoted));
	buf_release(&quoted);
	return error_add_hint(
		err, "give the archive as gzip-chunk or to-parquet wrote it, without repacking");
}

int chunk_reader_next_chunk(struct chunk_reader *r, struct chunk *chunk, struct error *err)
{
	if (read_member(r, chunk, err) < 0)
		return -1;
	if (strcmp(chunk->name, CHUNKS_END_NAME) == 0)
		return read_trailer(r, chunk->size, err);
	if (!is_valid_name(&r->header, chunk->name))
		return reject_name(chunk->name, err);
	r->files++;
	r->rows += chunk->rows;
	r->bytes += chunk->size;
	return 1;
}

struct header *chunk_reader_get_header(struct chunk_reader *r)
{
	return &r->header;
}

struct trailer *chunk_reader_get_trailer(struct chunk_reader *r)
{
	return &r->trailer;
}

void chunk_reader_free(struct chunk_reader *r)
{
	if (!r)
		return;
	header_release(&r->header);
	trailer_release(&r->trailer);
	free(r);
}

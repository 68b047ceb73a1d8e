#include "stream/tar.h"

#include "base/number.h"

#include <inttypes.h>
#include <stdio.h>

#define NAME_BYTES 100
#define PATH_KEY "path="
#define ROWS_KEY "comment=rows "

enum {
	MODE = 100,
	UID = 108,
	GID = 116,
	SIZE = 124,
	MTIME = 136,
	SUM = 148,
	TYPE = 156,
	MAGIC = 257
};

static unsigned compute_checksum(const char *block)
{
	unsigned sum = 0;

	for (int i = 0; i < TAR_BLOCK; i++)
		sum += i >= SUM && i < TYPE ? ' ' : (unsigned char)block[i];
	return sum;
}

static void put_octal(char *field, int width, uint64_t value)
{
	for (int i = width - 2; i >= 0; i--, value /= 8)
		field[i] = (char)('0' + value % 8);
}

static uint64_t parse_octal(const char *field, int width)
{
	uint64_t value = 0;

	for (int i = 0; i < width && field[i] >= '0' && field[i] <= '7'; i++)
		value = value * 8 + (uint64_t)(field[i] - '0');
	return value;
}

static void add_header(struct buf *out, char type, const char *name, uint64_t size, int64_t seconds)
{
	char block[TAR_BLOCK] = {0};

	memcpy(block, name, strnlen(name, NAME_BYTES));
	put_octal(block + MODE, 8, 0644);
	put_octal(block + UID, 8, 0);
	put_octal(block + GID, 8, 0);
	put_octal(block + SIZE, 12, size);
	put_octal(block + MTIME, 12, (uint64_t)seconds);
	block[TYPE] = type;
	memcpy(block + MAGIC, "ustar", sizeof("ustar"));
	memset(block + MAGIC + sizeof("ustar"), '0', 2);
	put_octal(block + SUM, 7, compute_checksum(block));
	block[SUM + 7] = ' ';
	buf_add(out, block, sizeof(block));
}

/* A record starts with its length, which counts its own digits. */
static void add_record(struct buf *out, const char *key, const char *value)
{
	size_t rest = strlen(key) + strlen(value) + strlen(" \n"), length = rest;

	while (length != rest + (size_t)snprintf(NULL, 0, "%zu", length))
		length++;
	buf_printf(out, "%zu %s%s\n", length, key, value);
}

void tar_add_headers(struct buf *out, const char *name, uint64_t size, uint64_t rows,
		     int64_t seconds)
{
	if (rows) {
		struct buf records = {0};
		char count[NUMBER_BUFFER_SIZE];

		*put_uint64(count, rows) = '\0';
		add_record(&records, PATH_KEY, name);
		add_record(&records, ROWS_KEY, count);
		add_header(out, 'x', "_pax", records.length, seconds);
		while (tar_get_padding(records.length))
			buf_add_char(&records, '\0');
		buf_add(out, records.data, records.length);
		buf_release(&records);
	}
	add_header(out, '0', name, size, seconds);
}

enum tar_type tar_header_parse(const char block[TAR_BLOCK], struct tar_member *member)
{
	member->size = parse_octal(block + SIZE, 12);
	if (parse_octal(block + SUM, 8) != compute_checksum(block))
		return TAR_DAMAGED;
	if (block[TYPE] != '0')
		return block[TYPE] == 'x' ? TAR_EXTENSION : TAR_DAMAGED;
	if (!member->name[0])
		snprintf(member->name, sizeof(member->name), "%.*s", NAME_BYTES, block);
	return TAR_FILE;
}

static bool skip_key(const char **at, const char *end, const char *key)
{
	bool found = (size_t)(end - *at) >= strlen(key) && memcmp(*at, key, strlen(key)) == 0;

	*at += found ? strlen(key) : 0;
	return found;
}

static bool parse_record(const char *at, const char *end, struct tar_member *member)
{
	int64_t rows;

	if (skip_key(&at, end, PATH_KEY)) {
		if (end - at >= TAR_NAME_BUFFER_SIZE || memchr(at, '\0', (size_t)(end - at)))
			return false;
		*(char *)mempcpy(member->name, at, (size_t)(end - at)) = '\0';
	} else if (skip_key(&at, end, ROWS_KEY)) {
		if (!parse_int64(at, (size_t)(end - at), &rows) || rows < 0)
			return false;
		member->rows = (uint64_t)rows;
	}
	return true;
}

bool tar_extension_parse(const char *text, size_t length, struct tar_member *member)
{
	const char *end = text + length;

	for (int64_t size; text < end; text += size) {
		const char *space = memchr(text, ' ', (size_t)(end - text));

		if (!space || !parse_int64(text, (size_t)(space - text), &size) ||
		    size > end - text || size < space + 2 - text || text[size - 1] != '\n' ||
		    !parse_record(space + 1, text + size - 1, member))
			return false;
	}
	return true;
}

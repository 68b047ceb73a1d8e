#include "export.h"

#include "base/encode.h"
#include "base/memory.h"
#include "format/gzip/gunzip.h"
#include "stream/records.h"

#include <inttypes.h>
#include <openssl/evp.h>

struct data_file {
	struct worker_pool *pool;
	EVP_MD_CTX *md5; /* NULL if there is no sum to check */
	struct gunzip gunzip;
	struct records records;
	struct buf lines;
	uint64_t items;
};

static int send_items(struct data_file *f, bool is_last, struct error *err)
{
	size_t count = 0;

	f->lines.length = 0;
	if (records_split(&f->records, is_last, &f->lines, &count, err) < 0)
		return -1;
	f->items += count;
	return worker_pool_write(f->pool, &f->lines, count, err);
}

static int drain_items(void *file, struct error *err)
{
	return send_items(file, false, err);
}

static int consume_bytes(void *file, const char *data, size_t length, struct error *err)
{
	struct data_file *f = file;

	if (f->md5)
		EVP_DigestUpdate(f->md5, data, length);
	return gunzip_add(&f->gunzip, data, length, err);
}

static int verify_checksum(EVP_MD_CTX *md5, const char *expected, struct error *err)
{
	unsigned char sum[EVP_MAX_MD_SIZE];
	char text[BASE64_LENGTH(sizeof(sum)) + 1];
	unsigned length = 0;

	EVP_DigestFinal_ex(md5, sum, &length);
	*put_base64(text, sum, length) = '\0';
	if (strcmp(text, expected) == 0)
		return 0;
	error_set(err, ERR_FAILED, "the file's MD5 sum is %s, but the manifest has %s", text,
		  expected);
	return error_add_hint(err,
			      "the file has changed since the export: copy or export it again");
}

static int read_file(struct worker_pool *pool, void *context, size_t part, struct error *err)
{
	const struct table_export *e = context;
	const char *key = e->files[part].key, *sum = e->files[part].md5;
	int64_t expected = e->files[part].item_count;
	struct data_file f = {.pool = pool, .records.accepts_hive_format = expected < 0};
	int rc = 0;

	f.gunzip = (struct gunzip){.out = &f.records.raw, .drain = drain_items, .context = &f};
	if (sum &&
	    !EVP_DigestInit_ex(f.md5 = require_allocation(EVP_MD_CTX_new()), EVP_md5(), NULL))
		rc = error_set(err, ERR_FAILED, "this machine's OpenSSL does not allow MD5");
	if (rc == 0 && (rc = store_read(e->store, key, consume_bytes, &f, err)) == 0 &&
	    (rc = gunzip_finish(&f.gunzip, err)) == 0)
		rc = send_items(&f, true, err);
	if (rc == 0 && expected >= 0 && f.items != (uint64_t)expected)
		rc = error_set(err, ERR_FAILED,
			       "the file has %" PRIu64 " items, but the manifest counts %" PRId64,
			       f.items, expected);
	if (rc == 0 && sum)
		rc = verify_checksum(f.md5, sum, err);
	EVP_MD_CTX_free(f.md5);
	gunzip_release(&f.gunzip);
	records_release(&f.records);
	buf_release(&f.lines);
	return rc < 0 ? error_wrap(err, "%s", key) : 0;
}

int export_read(struct table_export *e, struct worker_pool *pool, size_t jobs, struct error *err)
{
	pool->read_part = read_file;
	pool->context = e;
	pool->part_count = e->file_count;
	return worker_pool_run(pool, jobs, err);
}

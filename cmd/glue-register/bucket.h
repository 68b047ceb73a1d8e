/* Looking into a location on S3 without listing its objects. Directories are relative to it. */
#pragma once
#include "aws/s3_list.h"

/* Set `location`; the rest starts as 0, and is filled by the first request. */
struct location_reader {
	const char *location;
	struct aws *aws;
	struct s3_bucket *s3;
	char *name;
	const char *prefix;
};

/* Set `directory`, and `after` to skip what sorts before it. The rest starts as 0. */
struct directory_page {
	const char *directory;
	char *after;
	struct s3_listing listing; /* its `token` is NULL after the last page */
	struct list directories;   /* directly inside, and not hidden */
	char *unpartitioned_file;  /* a file that lies beside them, or NULL */
};

MUST_CHECK int bucket_list_directories(struct location_reader *b, struct directory_page *page,
				       struct error *err);
void directory_page_release(struct directory_page *page);
/* Finds a file beneath `directory` that readers would read. Returns 1 with `path` to free, or 0. */
MUST_CHECK int bucket_find_file(struct location_reader *b, const char *directory, char **path,
				struct error *err);
/* Reads up to `size` bytes from the start of a file that is not empty. */
MUST_CHECK int bucket_read_start(struct location_reader *b, const char *path, size_t size,
				 struct buf *data, struct error *err);
void bucket_release(struct location_reader *b);

/* Declarations private to the file system store. */
#pragma once
#include "store/backend.h"

#define FILES_TEMPORARY_SUFFIX ".diffsync-draft"

extern const struct upload_ops files_uploads;

struct store *store_open_files(const char *path);
MUST_CHECK int files_list(struct store *store, const char *prefix, store_visitor *visit,
			  void *context, struct error *err);
char *files_get_parent_directory(const char *path);
MUST_CHECK int files_make_directories(const char *directory, struct error *err);
MUST_CHECK int files_sync_directory(const char *directory, struct error *err);
/* Writes at the descriptor's offset, and flushes to the disk. */
MUST_CHECK int files_write_body(int fd, const struct http_body *body, struct error *err);

#include "store/state.h"

#include "base/env.h"
#include "base/io.h"
#include "base/memory.h"
#include "protocol/marker.h"
#include "store/files.h"

#define SSE_VARIABLE "DIFFSYNC_STATE_SSE"
#define KMS_KEY_VARIABLE "DIFFSYNC_STATE_KMS_KEY"

static int check_encryption(const char *algorithm, const char *kms_key, struct error *err)
{
	if (!algorithm || !strcmp(algorithm, "aws:kms") || !strcmp(algorithm, "aws:kms:dsse"))
		return 0;
	if (strcmp(algorithm, "AES256") != 0)
		return error_set(err, ERR_USAGE,
				 SSE_VARIABLE " must be AES256, aws:kms or aws:kms:dsse, not '%s'",
				 algorithm);
	if (kms_key)
		return error_set(err, ERR_USAGE,
				 KMS_KEY_VARIABLE " and " SSE_VARIABLE
						  "=AES256 exclude each other");
	return 0;
}

struct store *state_open_store(const char *url, struct error *err)
{
	const char *kms_key = env_get_text(KMS_KEY_VARIABLE);
	const char *algorithm = env_get_text_or(SSE_VARIABLE, kms_key ? "aws:kms" : NULL);

	if (check_encryption(algorithm, kms_key, err) < 0)
		return NULL;
	struct store *store = store_open(url, err);
	if (store) {
		store_set_encryption(store, algorithm, kms_key);
		store_verify_preconditions(store);
	}
	return store;
}

char *state_get_location(const struct store *store)
{
	const char *path = store_get_path(store);
	char *url = store_get_url(store, path);

	if (!store_is_files(store))
		return url;
	/* The file itself may not exist yet. */
	char *directory = files_get_parent_directory(path);
	char *real = realpath(directory, NULL);
	if (real) {
		free(url);
		url = xasprintf("%s/%s", real[1] ? real : "", basename(path));
	}
	free(real);
	free(directory);
	return url;
}

int state_load(struct store *store, struct saved_state *saved, struct error *err)
{
	saved_state_release(saved);
	int found = store_get(store, store_get_path(store), MARKER_MAX_BYTES, &saved->stored, err);

	if (found <= 0)
		return found;
	saved->state = sync_state_parse(saved->stored.data.data, saved->stored.data.length, err);
	return saved->state ? 0 : -1;
}

int state_replace(struct store *store, const struct saved_state *saved,
		  const struct sync_state *next, struct error *err)
{
	json_t *document = sync_state_to_json(next);
	struct buf line = {0};
	int rc;

	buf_add_json(&line, document);
	buf_add_char(&line, '\n');
	if (line.length > MARKER_MAX_BYTES)
		rc = error_set(err, ERR_FAILED, "the state would be over the limit of %zu MiB",
			       MARKER_MAX_BYTES / MIB);
	else
		rc = store_compare_and_swap(store, store_get_path(store), saved->stored.version,
					    &line, err);
	buf_release(&line);
	json_decref(document);
	return rc;
}

void saved_state_release(struct saved_state *saved)
{
	sync_state_free(saved->state);
	saved->state = NULL;
	object_release(&saved->stored);
}

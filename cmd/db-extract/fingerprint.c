#include "fingerprint.h"

#include "base/memory.h"
#include "base/shell_hint.h"
#include "protocol/receipt.h"

#include <inttypes.h>

static const struct {
	const char *name, *description;
} parts[] = {
	{"source", "table or query"},
	{"where", "--where"},
	{"key", "key"},
	{"cursor", "--cursor"},
	{"mask", "--mask or " MASK_KEY_VARIABLE},
	{"shard", "--source-id"},
};

/* FNV-1a. Saved state depends on it, so it can never change. */
static uint64_t hash_text(uint64_t hash, const char *text)
{
	do
		hash = (hash ^ (unsigned char)*text) * 0x100000001b3;
	while (*text++);
	return hash;
}

char *fingerprint_compute(const struct extract_source *source, const struct column_mapping *mapping,
			  struct masker *masker)
{
	const struct extract_options *options = source->options;
	struct buf key = {0}, masks = {0}, fingerprint = {0};

	for (size_t i = 0; i < mapping->schema->count; i++)
		if (mapping->items[i].mask)
			buf_printf(&masks, "%s=%s,", mapping->schema->columns[i].name,
				   mapping->items[i].mask == MASK_NULL ? "null" : "hmac");
	if (masker)
		masker_add_token(masker, &masks, "fingerprint", strlen("fingerprint"));

	for (size_t i = 0; i < mapping->schema->key_count; i++)
		buf_printf(&key, "%s,", mapping->schema->columns[mapping->schema->key[i]].name);
	const char *texts[ARRAY_LENGTH(parts)] = {source->query ? source->query
								: source->table.identity,
						  options->where,
						  buf_get_text(&key),
						  options->cursor,
						  buf_get_text(&masks),
						  options->shard_id};
	for (size_t i = 0; i < ARRAY_LENGTH(parts); i++)
		if (texts[i] && *texts[i])
			buf_printf(&fingerprint, "%s%s=%016" PRIx64, i ? " " : "", parts[i].name,
				   hash_text(0xcbf29ce484222325, texts[i]));
	buf_release(&key);
	buf_release(&masks);
	return buf_detach(&fingerprint);
}

static bool is_part_equal(const char *a, const char *b, const char *name)
{
	a = strstr(a, name);
	b = strstr(b, name);
	return a && b ? strncmp(a, b, strcspn(b, " ")) == 0 : a == b;
}

int fingerprint_check(const struct sync_state *state, const char *fingerprint, struct error *err)
{
	/* A position that was set by hand before any run has none. */
	const struct position *position = sync_state_get_position(state);
	const char *saved = position ? position->fingerprint : NULL;
	const char *changed = "set of options";

	if (!saved || strcmp(saved, fingerprint) == 0)
		return 0;
	for (size_t i = ARRAY_LENGTH(parts); i-- > 0;)
		if (!is_part_equal(saved, fingerprint, parts[i].name))
			changed = parts[i].description;
	error_set(err, ERR_FAILED,
		  "the state was saved with another %s, so its position could skip rows", changed);
	err->reason = REASON_NEEDS_RESYNC;
	error_add_hint(err, "give each sync its own state");
	error_add_argument_hint(err, "if the change is meant, start again with: state-put --reset",
				"%s", sync_state_get_url(state));
	if (!is_part_equal(saved, fingerprint, "key") || !is_part_equal(saved, fingerprint, "mask"))
		error_add_hint(
			err,
			"if the key or its mask has changed, first replace or drop the target, "
			"whose rows the new key does not match");
	/* After any other change, the rows that the target has must be sent again. */
	if (strcmp(changed, "--cursor") == 0 && is_part_equal(saved, fingerprint, "mask"))
		error_add_hint(err, "--since then keeps the run from reading everything");
	return -1;
}

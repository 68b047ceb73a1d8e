#include "processed_objects.h"

#include "base/calendar.h"
#include "base/encode.h"
#include "base/memory.h"

#include <inttypes.h>
#include <openssl/sha.h>

#define HASH_LENGTH 11 /* characters of base64, so 66 bits */

/* A receipt holds two positions, within MARKER_MAX_BYTES. */
#define MAX_POSITION_SIZE 7500000
/* An object in a bucket that has no entry is downloaded for one only if it is this recent. */
#define BACKFILL_PERIOD (7 * DAY)
#define MAX_MISSING_COUNT 10000
#define NOT_RECORDED SIZE_MAX

#define POSITION_ENTRIES "objects"
#define POSITION_HASHES "seen"
#define POSITION_MISSING "missing"
#define POSITION_MIN_TIME "floor"

static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

/* An item of POSITION_ENTRIES, in base64 digits. */
struct object_entry {
	char name_hash[10], version_hash[6], prefix_length[7], prefix_crc[9];
};

struct known_object {
	struct object_entry entry;
	bool was_missing, is_listed, is_rewritten;
	atomic_bool is_claimed; /* by an object with another name */
};

struct listed_object {
	struct object_entry entry;
	char hash[HASH_LENGTH];
	bool has_prefix;
	int64_t modified;
};

static int compare_hashes(const void *a, const void *b)
{
	return memcmp(a, b, HASH_LENGTH);
}

static int compare_name_hashes(const void *a, const void *b)
{
	return memcmp(a, b, offsetof(struct object_entry, version_hash));
}

/* Whether `text` consists of items of `width` base64 digits, sorted unless `compare` is NULL. */
static bool is_sorted(const char *text, size_t width, int (*compare)(const void *, const void *))
{
	size_t length = strlen(text);

	if (length % width || strspn(text, digits) != length)
		return false;
	for (size_t offset = width; compare && offset < length; offset += width)
		if (compare(text + offset - width, text + offset) > 0)
			return false;
	return true;
}

static void encode_number(char *text, size_t width, uint64_t number)
{
	for (size_t i = 0; i < width; i++, number >>= 6)
		text[i] = digits[number & 63];
}

static uint64_t decode_number(const char *text, size_t width)
{
	uint64_t number = 0;

	while (width--)
		number = number << 6 | (uint64_t)(strchr(digits, text[width]) - digits);
	return number;
}

static void hash_text(char *hash, size_t width, const char *text)
{
	unsigned char digest[SHA256_DIGEST_LENGTH];
	char encoded[BASE64_LENGTH(sizeof(digest))];

	put_base64(encoded, SHA256((const unsigned char *)text, strlen(text), digest),
		   sizeof(digest));
	memcpy(hash, encoded, width);
}

static struct record_prefix decode_prefix(const struct object_entry *entry)
{
	return (struct record_prefix){
		decode_number(entry->prefix_length, sizeof(entry->prefix_length)),
		decode_number(entry->prefix_crc, sizeof(entry->prefix_crc))};
}

static void index_known_objects(struct processed_objects *processed)
{
	size_t width = sizeof(struct object_entry), count = processed->saved_entry_count;

	processed->known_count = count + strlen(processed->saved_missing) / width;
	processed->known = xcalloc(processed->known_count + 1, sizeof(*processed->known));
	for (size_t i = 0; i < processed->known_count; i++) {
		memcpy(&processed->known[i].entry,
		       i < count ? processed->saved_entries + i * width
				 : processed->saved_missing + (i - count) * width,
		       width);
		processed->known[i].was_missing = i >= count;
	}
	qsort(processed->known, processed->known_count, sizeof(*processed->known),
	      compare_name_hashes);
}

static struct known_object *find_known_object(const struct processed_objects *processed,
					      const void *entry)
{
	return bsearch(entry, processed->known, processed->known_count, sizeof(*processed->known),
		       compare_name_hashes);
}

static int parse_position(struct processed_objects *processed, const struct position *position,
			  struct error *err)
{
	const json_t *members = position->source_members;
	const char *min_time = position->value;

	processed->min_time = EARLIEST_TIME;
	/* A value is from `state-put --set`, and overrides the other members. */
	if (!position->value) {
		min_time = json_get_text(members, POSITION_MIN_TIME);
		processed->saved_hashes = json_get_text(members, POSITION_HASHES);
		processed->saved_entries = json_get_text(members, POSITION_ENTRIES) ?: "";
		processed->saved_missing = json_get_text(members, POSITION_MISSING) ?: "";
	}
	processed->saved_hash_count = strlen(processed->saved_hashes ?: "") / HASH_LENGTH;
	processed->saved_entry_count =
		strlen(processed->saved_entries) / sizeof(struct object_entry);
	if (processed->saved_hashes &&
	    is_sorted(processed->saved_hashes, HASH_LENGTH, compare_hashes) &&
	    is_sorted(processed->saved_entries, sizeof(struct object_entry), compare_name_hashes) &&
	    is_sorted(processed->saved_missing, sizeof(struct object_entry), NULL) &&
	    (!min_time || parse_instant(min_time, &processed->min_time)))
		return 0;
	error_set(err, ERR_FAILED, "the state's position is damaged, or not a time");
	return error_add_hint(
		err, "correct it with 'state-put --set TIME', or start again with --reset");
}

int processed_objects_open(struct processed_objects *processed, const struct position *position,
			   int64_t since, int64_t lookback, struct error *err)
{
	*processed = (struct processed_objects){
		.saved_hashes = "", .saved_entries = "", .saved_missing = "", .min_time = since};
	if (position && parse_position(processed, position, err) < 0)
		return -1;
	index_known_objects(processed);
	int64_t lookback_start = lookback < 0 ? EARLIEST_TIME : time_get_now() - lookback;
	processed->next_min_time =
		lookback_start > processed->min_time ? lookback_start : processed->min_time;
	return 0;
}

static size_t count_objects(const struct processed_objects *processed)
{
	return processed->objects.length / sizeof(struct listed_object);
}

/* Only a state without entries is backfilled: in any other, an entry was left out on purpose. */
static bool should_backfill(const struct processed_objects *processed,
			    const struct store_entry *entry)
{
	return processed->saved_entry_count == 0 && entry->modified >= processed->next_min_time &&
	       (processed->is_local || entry->modified > time_get_now() - BACKFILL_PERIOD);
}

/* Returns whether the object is to be read. */
static bool plan_read(const struct processed_objects *processed, const struct store_entry *entry,
		      struct listed_object *object, struct read_task *task)
{
	const struct object_entry *old = task->known ? &task->known->entry : NULL;

	if (old &&
	    memcmp(old->version_hash, object->entry.version_hash, sizeof(old->version_hash)) == 0) {
		object->entry = *old;
		object->has_prefix = true;
		return false;
	}
	if (old) {
		task->skipped = decode_prefix(old);
		return true;
	}
	if (!bsearch(object->hash, processed->saved_hashes, processed->saved_hash_count,
		     HASH_LENGTH, compare_hashes))
		return true;
	task->skipped.length = PREFIX_LENGTH_ALL;
	return should_backfill(processed, entry);
}

int processed_objects_add(struct processed_objects *processed, const char *name,
			  const struct store_entry *entry, struct read_task *task,
			  struct error *err)
{
	struct listed_object object = {.modified = entry->modified};

	hash_text(object.entry.name_hash, sizeof(object.entry.name_hash), name);
	struct known_object *known = find_known_object(processed, &object.entry);
	if (known)
		known->is_listed = true;
	if (entry->modified < processed->min_time)
		return 0;
	char *text = xasprintf("%" PRIu64 " %" PRId64 " %s", entry->size, entry->modified, name);
	hash_text(object.hash, HASH_LENGTH, text);
	free(text);
	memcpy(object.entry.version_hash, object.hash, sizeof(object.entry.version_hash));
	*task = (struct read_task){.index = NOT_RECORDED, .known = known, .size = entry->size};
	bool must_read = plan_read(processed, entry, &object, task);
	if (entry->modified >= processed->next_min_time) {
		task->index = count_objects(processed);
		buf_add(&processed->objects, &object, sizeof(object));
	}
	if (count_objects(processed) <= MAX_PROCESSED_OBJECTS)
		return must_read;
	error_set(err, ERR_FAILED, "a state can remember at most %d objects",
		  MAX_PROCESSED_OBJECTS);
	return error_add_hint(err, "set the maximum delay of an object, as in --lookback 7d");
}

void processed_objects_set_prefix(struct processed_objects *processed, size_t index,
				  struct record_prefix prefix)
{
	if (index == NOT_RECORDED)
		return;
	struct listed_object *object = (struct listed_object *)processed->objects.data + index;
	encode_number(object->entry.prefix_length, sizeof(object->entry.prefix_length),
		      prefix.length);
	encode_number(object->entry.prefix_crc, sizeof(object->entry.prefix_crc), prefix.crc);
	object->has_prefix = true;
}

void read_task_mark_rewritten(const struct read_task *task)
{
	task->known->is_rewritten = true;
}

bool read_task_is_new_content(const struct read_task *task)
{
	return task->skipped.length == 0 || (task->known && task->known->is_rewritten);
}

void processed_objects_list_orphans(struct processed_objects *processed, struct orphans *orphans)
{
	for (struct known_object *known = processed->known;
	     known < processed->known + processed->known_count; known++) {
		const struct record_prefix prefix = decode_prefix(&known->entry);

		if (prefix.length && !known->was_missing &&
		    (!known->is_listed || known->is_rewritten))
			orphans_add(orphans, prefix, &known->is_claimed);
	}
	orphans_sort(orphans);
}

static void encode_missing(const struct processed_objects *processed, const char *entries,
			   struct buf *missing)
{
	size_t width = sizeof(struct object_entry);

	for (; *entries && missing->length / width < MAX_MISSING_COUNT; entries += width) {
		const struct known_object *known = find_known_object(processed, entries);

		if (!known->is_listed && !known->is_claimed)
			buf_add(missing, entries, width);
	}
}

static int compare_newest_first(const void *left, const void *right)
{
	const struct listed_object *a = left, *b = right;

	if (a->modified != b->modified)
		return a->modified < b->modified ? 1 : -1;
	return compare_hashes(a->hash, b->hash);
}

static void encode_objects(struct processed_objects *processed, struct buf *entries,
			   struct buf *hashes)
{
	struct listed_object *objects = (struct listed_object *)buf_get_text(&processed->objects);
	size_t count = count_objects(processed), width = sizeof(struct object_entry);
	size_t max_entry_count = (MAX_POSITION_SIZE - count * HASH_LENGTH) / (width - HASH_LENGTH);

	qsort(objects, count, sizeof(*objects), compare_newest_first);
	for (size_t i = 0; i < count; i++) {
		if (objects[i].has_prefix && entries->length / width < max_entry_count)
			buf_add(entries, &objects[i].entry, width);
		else
			buf_add(hashes, objects[i].hash, HASH_LENGTH);
	}
	qsort(buf_get_text(entries), entries->length / width, width, compare_name_hashes);
	qsort(buf_get_text(hashes), hashes->length / HASH_LENGTH, HASH_LENGTH, compare_hashes);
}

struct position *processed_objects_to_position(struct processed_objects *processed,
					       const char *location)
{
	struct buf entries = {0}, hashes = {0}, missing = {0};
	char min_time[TIME_BUFFER_SIZE];

	encode_objects(processed, &entries, &hashes);
	/* An empty directory may be a disk that is not mounted, whose files will come back. */
	bool keeps_saved_objects =
		count_objects(processed) == 0 && processed->next_min_time == processed->min_time;
	json_t *members =
		json_pack("{so ss* ss ss}", "fingerprint", json_make_lossy_string(location),
			  POSITION_MIN_TIME,
			  processed->next_min_time > EARLIEST_TIME
				  ? format_timestamp(min_time, processed->next_min_time)
				  : NULL,
			  POSITION_HASHES,
			  keeps_saved_objects ? processed->saved_hashes : buf_get_text(&hashes),
			  POSITION_ENTRIES,
			  keeps_saved_objects ? processed->saved_entries : buf_get_text(&entries));
	if (!keeps_saved_objects)
		encode_missing(processed, processed->saved_entries, &missing);
	encode_missing(processed, processed->saved_missing, &missing);
	if (missing.length)
		json_object_set_new(members, POSITION_MISSING, json_string(buf_get_text(&missing)));
	buf_release(&missing);
	buf_release(&entries);
	buf_release(&hashes);
	struct position *position = position_from_json(members);
	json_decref(members);
	return position;
}

void processed_objects_release(struct processed_objects *processed)
{
	buf_release(&processed->objects);
	free(processed->known);
}

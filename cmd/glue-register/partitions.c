#include "partitions.h"

#include "base/memory.h"
#include "base/text.h"
#include "cli/log.h"
#include "columns.h"
#include "table_definition.h"

#define PARTITION_BATCH_SIZE 100

struct partition_plan {
	struct partition_registration *r;
	const struct dataset *d;
	json_t *by_values, *by_directory; /* indexes into the dataset's partitions */
	bool *is_registered;
	bool has_other_value_format;
	json_t *updates, *removals;
};

static char *build_values_key(const json_t *partition)
{
	struct buf key = {0};

	buf_add_json(&key, json_get_member(partition, "Values"));
	return buf_detach(&key);
}

static const char *get_directory(const struct partition_plan *p, size_t index)
{
	return partition_get_directory(p->d->partitions, index);
}

/* The table's own, but for the location. */
static json_t *build_storage_descriptor(const struct partition_plan *p, size_t index)
{
	json_t *storage = json_copy(json_get_member(p->r->table, "StorageDescriptor"));

	json_object_set_new(storage, "Location",
			    json_sprintf("%s%s", p->d->location, get_directory(p, index)));
	return storage;
}

/* Sends and empties `partitions`. Those that needed no change go to `unchanged`. */
static int apply_changes(struct partition_plan *p, enum glue_change kind, json_t *partitions,
			 json_t *unchanged, struct error *err)
{
	static const char *const verbs[] = {"add", "update", "remove"};
	size_t *const counts[] = {&p->r->added, &p->r->updated, &p->r->removed};
	json_t *skipped = json_array();
	int rc = 0;

	for (size_t i = 0; i < json_array_size(partitions); i++)
		log_verbose("%s '%s'", verbs[kind],
			    json_get_text(json_array_get(partitions, i), LOCATION_PATH));
	if (!p->r->dry_run)
		rc = glue_change_partitions(p->r->glue, kind, partitions, skipped, err);
	*counts[kind] += json_array_size(partitions) - json_array_size(skipped);
	if (unchanged)
		json_array_extend(unchanged, skipped);
	json_decref(skipped);
	json_array_clear(partitions);
	return rc;
}

/* A reader takes the columns from the partition, so one that is not there reads as NULL. */
static void add_missing_columns(json_t *storage, const json_t *of_table)
{
	json_t *columns = get_or_add_member(storage, "Columns", json_array()),
	       *names = json_object();
	json_t *serde = get_or_add_member(storage, "SerdeInfo", json_object()), *column;
	size_t i;

	json_array_foreach(columns, i, column)
		json_object_set(names, json_get_text(column, "Name") ?: "", column);
	json_array_foreach(json_get_member(of_table, "Columns"), i, column) {
		const char *name = json_get_text(column, "Name") ?: "";

		if (json_object_get(names, name))
			continue;
		const char *member =
			serde_get_mapping(json_get_member(of_table, "SerdeInfo.Parameters"), name);
		json_array_append(columns, column);
		if (member)
			serde_set_mapping(get_or_add_member(serde, "Parameters", json_object()),
					  name, member);
	}
	json_decref(names);
}

static bool are_members_equal(const json_t *a, const json_t *b, const char *path)
{
	const json_t *x = json_get_member(a, path), *y = json_get_member(b, path);

	return json_equal(x, y) ||
	       (!json_is_string(x) && !json_object_size(x) && !json_array_size(x) &&
		!json_is_string(y) && !json_object_size(y) && !json_array_size(y));
}

static int update_partition(struct partition_plan *p, json_t *partition, size_t index,
			    bool replaces_descriptor, struct error *err)
{
	json_t *existing = get_or_add_member(partition, "StorageDescriptor", json_object());
	json_t *storage =
		replaces_descriptor ? build_storage_descriptor(p, index) : json_deep_copy(existing);
	json_t *of_table = json_get_member(p->r->table, "StorageDescriptor");

	add_missing_columns(storage, of_table);
	/* Our files were checked against the table's types, which may since have been widened. */
	if (!p->d->is_scanned)
		json_object_set(storage, "Columns", json_get_member(of_table, "Columns"));
	bool is_same =
		are_members_equal(existing, storage, "Columns") &&
		are_members_equal(existing, storage, "SerdeInfo.SerializationLibrary") &&
		are_members_equal(existing, storage, "SerdeInfo.Parameters") &&
		dataset_is_at(p->d, get_directory(p, index), json_get_text(existing, "Location"));
	json_object_set_new(partition, "StorageDescriptor", storage);
	if (!is_same)
		json_array_append(p->updates, partition);
	if (json_array_size(p->updates) < PARTITION_BATCH_SIZE)
		return 0;
	return apply_changes(p, GLUE_UPDATE, p->updates, NULL, err);
}

/* Checks a partition that is registered with the values of the dataset's at `index`. */
static int reconcile_partition(struct partition_plan *p, json_t *partition, size_t index,
			       struct error *err)
{
	const char *directory = get_directory(p, index);
	const char *location = json_get_text(partition, LOCATION_PATH) ?: "";
	bool is_here = dataset_is_at(p->d, directory, location);
	bool is_readable = table_is_parquet(partition) == table_is_parquet(p->r->table);

	p->is_registered[index] = true;
	if (index < p->d->rewritten_count || (p->d->replaces_partitions && !is_here))
		return update_partition(p, partition, index, true, err);
	if (!is_here && p->d->is_scanned) {
		log_note("queries will not see '%s%s': its partition is registered at '%s'",
			 p->d->location, directory, location);
		return 0;
	}
	if (is_here && (is_readable || p->d->is_scanned))
		return p->d->schema.count ? update_partition(p, partition, index, false, err) : 0;
	error_set(err, ERR_FAILED, "partition '%s' is registered %s '%s'", directory,
		  is_here ? "with another format at" : "at", location);
	return error_add_hint(err, "move that data here or drop the partition, and run this again");
}

/* Finds the dataset's partition by its values, or by its directory: others may have registered
 * "month=01/" as 1, and a second entry would double its rows. */
static int visit_registered(void *context, json_t *partition, struct error *err)
{
	struct partition_plan *p = context;
	char *key = build_values_key(partition);
	char *directory =
		dataset_get_relative_directory(p->d, json_get_text(partition, LOCATION_PATH));
	const json_t *same = json_object_get(p->by_values, key);
	const json_t *here = directory ? json_object_get(p->by_directory, directory) : NULL;

	free(directory);
	free(key);
	if (here)
		return reconcile_partition(p, partition, (size_t)json_integer_value(here), err);
	return same ? reconcile_partition(p, partition, (size_t)json_integer_value(same), err) : 0;
}

static int check_value_format(void *context, json_t *partition, struct error *err)
{
	struct partition_plan *p = context;
	char *directory =
		dataset_get_relative_directory(p->d, json_get_text(partition, LOCATION_PATH));
	json_t *ours = json_array();

	if (directory && dataset_add_directory(p->d, ours, directory, err) == 0)
		p->has_other_value_format |=
			!are_members_equal(json_array_get(ours, 0), partition, "Values");
	error_clear(err);
	json_decref(ours);
	free(directory);
	return 0;
}

static json_t *strip_leading_zeros(const json_t *partition)
{
	const json_t *values = json_get_member(partition, "Values");
	json_t *bare = json_array();

	for (size_t i = 0; i < json_array_size(values); i++) {
		const char *value = json_string_value(json_array_get(values, i));

		while (*value == '0' && value[1] && !value[strspn(value, "0123456789")])
			value++;
		json_array_append_new(bare, json_string(value));
	}
	return json_pack("{so}", "Values", bare);
}

static int fetch_partitions(struct partition_plan *p, struct error *err)
{
	json_t *requested = json_object(), *list = json_array(), *partition;
	const char *unused;
	size_t i;

	json_array_foreach(p->d->partitions, i, partition) {
		json_t *variants[] = {json_incref(partition), strip_leading_zeros(partition)};

		for (size_t j = 0; j < ARRAY_LENGTH(variants); j++) {
			char *key = build_values_key(variants[j]);

			json_object_set_new(requested, key, variants[j]);
			free(key);
		}
	}
	json_object_foreach(requested, unused, partition)
		json_array_append(list, partition);
	int rc = glue_get_partitions(p->r->glue, list, visit_registered, p, err);
	json_decref(list);
	json_decref(requested);
	return rc;
}

/* A listed partition lacks its columns, so it can only be marked as registered. */
static int mark_registered(void *context, json_t *partition, struct error *err)
{
	struct partition_plan *p = context;
	char *directory =
		dataset_get_relative_directory(p->d, json_get_text(partition, LOCATION_PATH));
	const json_t *here = directory ? json_object_get(p->by_directory, directory) : NULL;

	free(directory);
	if (here)
		p->is_registered[json_integer_value(here)] = true;
	return here ? 0 : visit_registered(context, partition, err);
}

static int find_registered_partitions(struct partition_plan *p, struct error *err)
{
	size_t count = json_array_size(p->d->partitions);
	bool lists_all = p->d->is_scanned && !p->r->is_partial;

	if (p->r->is_new || count == 0)
		return 0;
	if ((!lists_all || p->d->schema.count) && fetch_partitions(p, err) < 0)
		return -1;
	if (!p->d->is_scanned || !memchr(p->is_registered, false, count))
		return 0;
	if (!lists_all && !memchr(p->is_registered, true, count) &&
	    glue_list_partitions(p->r->glue, true, check_value_format, p, err) < 0)
		return -1;
	if (lists_all || p->has_other_value_format)
		return glue_list_partitions(p->r->glue, false, mark_registered, p, err);
	return 0;
}

static int add_missing_partitions(struct partition_plan *p, struct error *err)
{
	json_t *missing = json_array(), *conflicts = json_array();
	size_t count = json_array_size(p->d->partitions);
	int rc = 0;

	for (size_t i = 0; rc == 0 && i < count; i++) {
		json_t *values = json_get_member(json_array_get(p->d->partitions, i), "Values");

		if (!p->is_registered[i])
			json_array_append_new(missing, json_pack("{sO so}", "Values", values,
								 "StorageDescriptor",
								 build_storage_descriptor(p, i)));
		if (json_array_size(missing) == PARTITION_BATCH_SIZE || i + 1 == count)
			rc = apply_changes(p, GLUE_CREATE, missing, conflicts, err);
	}
	/* "Already exists" is good only if it is at the same location. */
	if (rc == 0)
		rc = glue_get_partitions(p->r->glue, conflicts, visit_registered, p, err);
	json_decref(missing);
	json_decref(conflicts);
	return rc;
}

/* A later run may have filled the directory again, and others' files may be left in it. */
static int visit_obsolete(void *context, json_t *partition, struct error *err)
{
	struct partition_plan *p = context;
	const char *location = json_get_text(partition, LOCATION_PATH);
	char *directory = dataset_get_relative_directory(p->d, location), *file = NULL;
	int rc = 0;

	if (!directory)
		log_note("the partition at '%s' is outside the location, and stays in the table",
			 location ?: "");
	else if (text_starts_with(directory, p->d->shard_path ?: "") &&
		 !json_object_get(p->by_directory, directory) &&
		 (rc = bucket_find_file(p->r->bucket, directory, &file, err)) == 0)
		json_array_append(p->removals, partition);
	free(file);
	free(directory);
	return rc < 0 ? -1 : 0;
}

static int remove_obsolete_partitions(struct partition_plan *p, struct error *err)
{
	struct glue *glue = p->r->glue;

	if (p->r->is_new || p->d->keys.count == 0)
		return 0;
	if ((p->d->replaces_table ? glue_list_partitions(glue, false, visit_obsolete, p, err)
				  : glue_get_partitions(glue, p->d->emptied_partitions,
							visit_obsolete, p, err)) < 0)
		return -1;
	return apply_changes(p, GLUE_DELETE, p->removals, NULL, err);
}

int partitions_register(struct partition_registration *r, struct error *err)
{
	struct partition_plan p = {
		.r = r,
		.d = r->d,
		.by_values = json_object(),
		.by_directory = json_object(),
		.is_registered = xcalloc(json_array_size(r->d->partitions), sizeof(bool)),
		.updates = json_array(),
		.removals = json_array(),
	};

	for (size_t i = 0; i < json_array_size(r->d->partitions); i++) {
		char *key = build_values_key(json_array_get(r->d->partitions, i));
		const json_t *duplicate = json_object_get(p.by_values, key);

		if ((p.is_registered[i] = duplicate != NULL))
			log_note(
				"queries see only one of '%s' and '%s', which encode the same values",
				get_directory(&p, (size_t)json_integer_value(duplicate)),
				get_directory(&p, i));
		else
			json_object_set_new(p.by_values, key, json_integer((json_int_t)i));
		json_object_set_new(p.by_directory, get_directory(&p, i),
				    json_integer((json_int_t)i));
		free(key);
	}
	bool failed = find_registered_partitions(&p, err) < 0 ||
		      add_missing_partitions(&p, err) < 0 ||
		      apply_changes(&p, GLUE_UPDATE, p.updates, NULL, err) < 0 ||
		      remove_obsolete_partitions(&p, err) < 0;
	json_decref(p.by_values);
	json_decref(p.by_directory);
	json_decref(p.updates);
	json_decref(p.removals);
	free(p.is_registered);
	return failed ? -1 : 0;
}

#include "bigquery/table_name.h"

#include "base/utf8.h"

#include <ctype.h>
#include <stdio.h>

/* Takes letters, digits and the characters in `also`; and all that is not ASCII if `unicode`. */
static bool copy_name_part(char *to, size_t capacity, const char *from, const char *end,
			   const char *also, bool unicode)
{
	size_t length = (size_t)(end - from);

	if (length == 0 || length >= capacity || utf8_get_valid_length(from, length) < length)
		return false;
	for (const char *c = from; c < end; c++)
		if (*c & 0x80 ? !unicode : !isalnum((unsigned char)*c) && !strchr(also, *c))
			return false;
	memcpy(to, from, length);
	to[length] = '\0';
	return true;
}

static void format_name(struct bq_table_name *name)
{
	char *to = name->text;

	if (name->project[0])
		to = stpcpy(stpcpy(to, name->project), ".");
	stpcpy(stpcpy(stpcpy(to, name->dataset), "."), name->table);
}

static bool split_name(struct bq_table_name *name, const char *text)
{
	const char *dot = strrchr(text, '.'), *dataset = dot;

	if (!dot)
		return false;
	/* From the right, because a project of a domain is written example.com:project. */
	while (dataset > text && !strchr(".:", dataset[-1]))
		dataset--;
	const char *dollar = strchrnul(dot, '$');
	return copy_name_part(name->table, sizeof(name->table), dot + 1, dollar, "_- ", true) &&
	       copy_name_part(name->dataset, sizeof(name->dataset), dataset, dot, "_", false) &&
	       (dataset == text || copy_name_part(name->project, sizeof(name->project), text,
						  dataset - 1, "_-.:", false)) &&
	       (!*dollar || copy_name_part(name->partition, sizeof(name->partition), dollar + 1,
					   dollar + strlen(dollar), "-", false));
}

int bq_name_parse(struct bq_table_name *name, const char *text, struct error *err)
{
	*name = (struct bq_table_name){0};
	if (!split_name(name, text)) {
		/* A database's URL given by mistake may contain a password. */
		if (strstr(text, "://"))
			error_set(err, ERR_USAGE, "a URL is not the name of a BigQuery table");
		else
			error_set(err, ERR_USAGE, "'%s' is not the name of a BigQuery table", text);
		return error_add_hint(err,
				      "write project.dataset.table or dataset.table, with letters, "
				      "digits and '_'; a table may also have '-' and spaces");
	}
	format_name(name);
	return 0;
}

void bq_name_make_sibling(struct bq_table_name *sibling, const struct bq_table_name *name,
			  const char *suffix)
{
	size_t kept = strnlen(name->table, BQ_NAME_BYTES - strlen(suffix));

	*sibling = *name;
	sibling->partition[0] = '\0';
	stpcpy(sibling->table + utf8_get_valid_length(name->table, kept), suffix);
	format_name(sibling);
}

bool bq_name_shares_dataset(const struct bq_table_name *a, const struct bq_table_name *b)
{
	return strcmp(a->project, b->project) == 0 && strcmp(a->dataset, b->dataset) == 0;
}

json_t *bq_name_to_json(const struct bq_table_name *name)
{
	return json_pack("{ss ss ss++}", "projectId", name->project, "datasetId", name->dataset,
			 "tableId", name->table, name->partition[0] ? "$" : "", name->partition);
}

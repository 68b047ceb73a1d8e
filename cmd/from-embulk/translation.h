/* State and helpers of a translation. Each step removes the options that it knows from the
 * config, so that the remaining ones can be reported. */
#pragma once
#include "base/json.h"
#include "deferred_value.h"

struct embulk_options {
	const char *config, *config_diff, *timezone, *state, *into, *cursor;
	struct list key, order_by, skipped;
	bool sql_in_utc;
};

/* A mapping in the config, and its name for messages: "out.clustering". */
struct section {
	json_t *members;
	const char *path;
};

struct translation {
	const struct embulk_options *options;
	struct deferred_pool *pool;
	json_t *retained; /* every removed value, so that its text stays valid */
	struct section in, out;
	struct list errors, comments;

	bool is_postgres, replaces, is_incremental;
	const char *password; /* only to keep it out of the script */
	const char *schema;
	struct buf exports;
	/* The stages, as shell text. */
	struct buf extract_environment, extract, load, merge;
};

/* Options that need no translation, or have none. A list ends with {0}. */
struct known_option {
	const char *names; /* separated by spaces */
	enum { IGNORED, REJECTED, REJECTED_IF_ON } action;
	const char *reason;
};

/* Each of these removes the option, and gives NULL, false or an empty section if it is absent or
 * of the wrong type, which adds an error. Text may hold placeholders. */
json_t *pop_value(struct translation *t, struct section from, const char *name);
const char *pop_text(struct translation *t, struct section from, const char *name);
json_t *pop_list(struct translation *t, struct section from, const char *name);
struct section pop_section(struct translation *t, struct section from, const char *name);
bool pop_flag(struct translation *t, struct section from, const char *name);
/* The index of the value among `choices`, which are separated by spaces, in any case; or -1. */
int pop_choice(struct translation *t, struct section from, const char *name, const char *choices);
/* Ignores or rejects each remaining option. `known` may be NULL. */
void check_remaining_options(struct translation *t, struct section from,
			     const struct known_option *known);
struct section make_section(struct translation *t, json_t *value, const char *path);
/* The index of `word` among `words`, which are separated by spaces, in any case; or -1. */
int find_word_index(const char *words, const char *word);
/* Whether `sql` has one of `words`, as a whole word. */
bool sql_has_word(struct translation *t, const char *sql, const char *words);

/* Neither may be given a value from the config. */
void add_error(struct translation *t, struct section in, const char *name, const char *reason);
void add_comment(struct translation *t, struct section in, const char *name, const char *reason);

/* Adds "--name VALUE" to a stage, unless `value` is NULL. */
void add_option(struct translation *t, struct buf *stage, const char *name, const char *value);
void add_flag(struct buf *stage, const char *name);
/* The names as --key and its like take them, or NULL for none. */
const char *join_names(struct translation *t, const struct list *names);

/* The steps, in the order in which they must run. */
void translate_connection(struct translation *t);
void translate_output(struct translation *t);
void translate_source(struct translation *t);
void translate_columns(struct translation *t); /* called by translate_source() */
void translate_other_output(struct translation *t);
/* Whether a zone named in the config has the same UTC offsets as --timezone. */
bool is_jvm_zone(struct translation *t, const char *zone);

#include "protocol/column_name.h"

#include "base/buf.h"
#include "base/memory.h"

#include <strings.h>
#include <unicase.h>
#include <unictype.h>
#include <unistr.h>

#define MAX_CHARACTERS 300

static bool has_reserved_prefix(const char *name)
{
	static const char *const prefixes[] = {
		"_TABLE_",
		"_FILE_",
		"_PARTITION",
		"_ROW_TIMESTAMP",
		"__ROOT__",
		"_COLIDENTIFIER",
		"_CHANGE_TYPE",
		"_CHANGE_TIMESTAMP",
		"_CHANGE_SEQUENCE_NUMBER",
		"_FIELD_",
		"_DIFFSYNC_",
	};

	for (size_t i = 0; i < ARRAY_LENGTH(prefixes); i++)
		if (strncasecmp(name, prefixes[i], strlen(prefixes[i])) == 0)
			return true;
	return false;
}

static ucs4_t map_table_character(ucs4_t c)
{
	const uint32_t classes = UC_CATEGORY_MASK_L | UC_CATEGORY_MASK_N | UC_CATEGORY_MASK_M |
				 UC_CATEGORY_MASK_Pc | UC_CATEGORY_MASK_Pd;

	return c == ' ' || uc_is_general_category_withtable(c, classes) ? c : '_';
}

/* Calls `change` on each character. A byte that is not UTF-8 counts as U+FFFD. */
static char *map_characters(const char *name, size_t max, ucs4_t (*change)(ucs4_t))
{
	const uint8_t *at = (const uint8_t *)name, *end = at + strlen(name);
	struct buf out = {0};

	for (size_t count = 0; at < end && count < max; count++) {
		ucs4_t c;

		at += u8_mbtouc(&c, at, (size_t)(end - at));
		out.length += (size_t)u8_uctomb((uint8_t *)buf_reserve(&out, 4), change(c), 4);
	}
	return buf_detach(&out);
}

static ucs4_t map_column_character(ucs4_t c)
{
	return c < 0x80 && strchr("&%=+:'<>#|", (int)c) ? c : map_table_character(c);
}

char *table_name_map(const char *source_name)
{
	return map_characters(source_name, SIZE_MAX, map_table_character);
}

char *column_name_map(const char *source_name)
{
	char *name = map_characters(source_name, MAX_CHARACTERS, map_column_character);

	if (*name && !has_reserved_prefix(name))
		return name;
	char *prefixed = xasprintf("c%s", name);
	free(name);
	name = map_characters(prefixed, MAX_CHARACTERS, map_column_character);
	free(prefixed);
	return name;
}

char *column_name_fold(const char *name)
{
	return map_characters(name, SIZE_MAX, uc_tolower);
}

bool column_names_are_equal(const char *a, const char *b)
{
	char *folded_a = column_name_fold(a), *folded_b = column_name_fold(b);
	bool equal = strcmp(folded_a, folded_b) == 0;

	free(folded_a);
	free(folded_b);
	return equal;
}

#include "protocol/type.h"

#include "base/compiler.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const char *const names[] = {
	[TYPE_BOOL] = "bool",		[TYPE_INT64] = "int64",	  [TYPE_FLOAT64] = "float64",
	[TYPE_DECIMAL] = "decimal",	[TYPE_STRING] = "string", [TYPE_BYTES] = "bytes",
	[TYPE_DATE] = "date",		[TYPE_TIME] = "time",	  [TYPE_DATETIME] = "datetime",
	[TYPE_TIMESTAMP] = "timestamp", [TYPE_JSON] = "json",
};

char *type_format_name(char name[TYPE_NAME_BUFFER_SIZE], struct type type)
{
	if (type.kind == TYPE_DECIMAL && type.precision)
		snprintf(name, TYPE_NAME_BUFFER_SIZE, "decimal(%d,%d)", type.precision, type.scale);
	else
		snprintf(name, TYPE_NAME_BUFFER_SIZE, "%s", names[type.kind]);
	return name;
}

static bool parse_decimal_size(const char *text, struct type *type)
{
	char *rest;
	long precision = strtol(text, &rest, 10);
	long scale = *rest == ',' ? strtol(rest + 1, &rest, 10) : 0;

	*type = (struct type){TYPE_DECIMAL, (int)precision, (int)scale};
	return strcmp(rest, ")") == 0 && precision >= 1 && precision <= DECIMAL_MAX_PRECISION &&
	       scale >= 0 && scale <= precision;
}

bool type_parse(const char *name, struct type *type)
{
	for (size_t kind = 0; kind < ARRAY_LENGTH(names); kind++) {
		if (strcasecmp(name, names[kind]) == 0) {
			*type = (struct type){.kind = (enum type_kind)kind};
			return true;
		}
	}
	return strncasecmp(name, "decimal(", 8) == 0 && parse_decimal_size(name + 8, type);
}

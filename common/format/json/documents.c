#include "format/json/documents.h"

#include "protocol/column_name.h"

void documents_add_key(struct schema *schema, const char *attribute, const char *type)
{
	int letter = type ? *type | 0x20 : 's';
	enum type_kind kind = TYPE_STRING;
	char *name = column_name_map(attribute);

	if (letter == 'n')
		kind = TYPE_DECIMAL;
	else if (letter == 'b')
		kind = TYPE_BYTES;
	schema_add(schema, name, (struct type){.kind = kind});
	schema_add_key(schema, schema->count - 1);
	free(name);
}

int documents_reject_format(const char *format, struct error *err)
{
	if (!format)
		return 0;
	error_set(err, ERR_USAGE, "the input is DynamoDB's items, which have no columns yet");
	return error_add_hint(err, "put '%sfrom-ndjson | to-ndjson' before this tool",
			      strcmp(format, FORMAT_DOCUMENTS) == 0 ? "" : "ddb-to-json | ");
}

#include "stream/chunks.h"

/* Every format that chunks can have. lake-put publishes any of them. */
static const struct {
	const char *name, *extension;
} formats[] = {
	{CHUNKS_NDJSON_GZIP, ".json.gz"},
	{CHUNKS_PARQUET, ".parquet"},
};

const char *chunks_get_extension(const char *format)
{
	for (size_t i = 0; i < ARRAY_LENGTH(formats); i++)
		if (strcmp(format, formats[i].name) == 0)
			return formats[i].extension;
	return NULL;
}

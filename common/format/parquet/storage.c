/* The physical type in which each of the stream's types is stored. */
#include "format/parquet/internal.h"

static struct parquet_storage get_decimal_storage(struct type type)
{
	/* The digits that nine bytes hold, then ten, and so on. Hive requires the fewest bytes. */
	static const int digits[] = {21, 23, 26, 28, 31, 33, 35, PARQUET_DECIMAL_DIGITS};
	size_t width = 9;

	if (type.precision <= 9)
		return (struct parquet_storage){type, INT32, 4};
	if (type.precision <= 18)
		return (struct parquet_storage){type, INT64, 8};
	for (size_t i = 0; i < ARRAY_LENGTH(digits); i++)
		width += digits[i] < type.precision;
	return (struct parquet_storage){type, FIXED_ARRAY, width};
}

struct parquet_storage parquet_get_storage(struct type type)
{
	switch (parquet_get_stored_type(type).kind) {
	case TYPE_BOOL:
		return (struct parquet_storage){type, BOOLEAN, 1};
	case TYPE_FLOAT64:
		return (struct parquet_storage){type, DOUBLE, 8};
	case TYPE_DECIMAL:
		return get_decimal_storage(type);
	case TYPE_DATE:
		return (struct parquet_storage){type, INT32, 4};
	case TYPE_STRING:
	case TYPE_BYTES:
		return (struct parquet_storage){type, BYTE_ARRAY, 0};
	default:
		return (struct parquet_storage){type, INT64, 8};
	}
}

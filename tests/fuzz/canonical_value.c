/* bq-diff's canonical values: any field into any column's type, any text back, and floats against
 * libc. */
#include "../../cmd/bq-diff/canonical_sql.c" /* NOLINT(bugprone-suspicious-include): not in the library */
#include "../../common/diff/canonical_scalar.c" /* NOLINT(bugprone-suspicious-include): static functions */

#define RECORD_FIELD                                                                                       \
	"{\"name\":\"c\",\"type\":\"RECORD\",\"fields\":[{\"name\":\"j\",\"type\":\"JSON\"},"              \
	"{\"name\":\"n\",\"type\":\"NUMERIC\",\"mode\":\"REPEATED\"},{\"name\":\"f\",\"type\":\"FLOAT\"}," \
	"{\"name\":\"r\",\"type\":\"RECORD\",\"mode\":\"REPEATED\",\"fields\":"                            \
	"[{\"name\":\"s\",\"type\":\"STRING\"},{\"name\":\"t\",\"type\":\"TIMESTAMP\"}]}]}"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static json_t *choose_field(uint8_t choice)
{
	size_t index = choice % (ARRAY_LENGTH(type_encodings) + 2);

	if (index < ARRAY_LENGTH(type_encodings))
		return bq_field_parse("c", type_encodings[index].type);
	return index == ARRAY_LENGTH(type_encodings) ? bq_field_parse("c", "JSON")
						     : json_loads(RECORD_FIELD, 0, NULL);
}

static void format_float(const uint8_t *data)
{
	char actual[NUMBER_BUFFER_SIZE], expected[NUMBER_BUFFER_SIZE];
	double value;

	memcpy(&value, data, sizeof(value));
	*put_17_digits(actual, value) = '\0';
	snprintf(expected, sizeof(expected), "%.16e", value);
	if (strcmp(actual, expected) != 0)
		abort();
}

static void read_float(const uint8_t *data, size_t size)
{
	char text[24] = "";
	double actual;

	for (size_t i = 0; i < size && i < sizeof(text) - 1; i++)
		text[i] = "01234567890599.-"[data[i] % 16];
	if (parse_double(text, strlen(text), &actual) && actual != strtod(text, NULL))
		abort();
}

static void check_round_trip(const struct canonical_column *mapping, struct field text)
{
	struct converter c = {0};
	struct buf encoded = {0}, decoded = {0};
	bool is_encoded = canonical_encode_field(mapping, &c, &encoded, text);
	struct field rest = {buf_get_text(&encoded), encoded.length};

	if (is_encoded && !canonical_decode_field(mapping, &c, &decoded, &rest) &&
	    mapping->from.kind == TYPE_STRING && mapping->to == TYPE_STRING)
		abort();
	/* A canonical value is the same length wherever it stands, or its neighbour would be
	 * misread. */
	if (is_encoded && mapping->to == TYPE_STRING && rest.length)
		abort();
	while (canonical_decode_field(mapping, &c, &decoded, &text))
		continue;
	converter_release(&c);
	buf_release(&encoded);
	buf_release(&decoded);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct schema schema = {0};
	struct buf line = {0};
	struct canonical_column mapping;

	if (size < 2)
		return 0;
	if (size >= sizeof(double))
		format_float(data);
	read_float(data, size);
	struct column *column =
		schema_add(&schema, "c", (struct type){.kind = data[0] % (TYPE_JSON + 1)});
	if (column->type.kind == TYPE_STRING)
		column->inference = data[0] / (TYPE_JSON + 1) % INFERENCE_COUNT;
	json_t *staged = bq_fields_from_stream(&schema);
	json_t *field = choose_field(data[1]);
	buf_add(&line, data + 2, size - 2);
	buf_add_text(&line, "\n");
	if (canonical_column_init(&mapping, &schema, 0, json_array_get(staged, 0), field, true))
		check_round_trip(&mapping, (struct field){buf_get_text(&line), size - 2});
	canonical_column_release(&mapping);
	buf_release(&line);
	json_decref(field);
	json_decref(staged);
	schema_release(&schema);
	return 0;
}

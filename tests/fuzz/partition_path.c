/* The name of a directory that someone else wrote to S3. */
#include "../../cmd/glue-register/partition_path.c"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *directory = xstrndup((const char *)data, size), digits[TIME_DIGITS + 1];
	size_t count = directory_parse_time(directory, digits);

	if (count % 2 || strspn(digits, DIGITS) != count)
		abort();
	json_decref(directory_parse_values(directory));
	free(directory_replace_time(directory, "202401311200"));
	free(directory);
	return 0;
}

/* A list of tables that the user has edited, and its normalized form. */
#include "../../cmd/db-tables/table_list.c" /* NOLINT(bugprone-suspicious-include): not in the library */

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool normalize_list(struct buf *text, struct buf *out)
{
	struct table_list list = {0};
	struct error err;
	bool is_valid = table_list_parse(&list, buf_get_text(text), text->length, &err) == 0;

	for (size_t i = 0; is_valid && i < list.count; i++)
		table_entry_add_tsv(out, &list.entries[i]);
	table_list_release(&list);
	return is_valid;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct buf text = {0}, once = {0}, twice = {0};

	buf_add(&text, data, size);
	if (normalize_list(&text, &once))
		normalize_list(&once, &twice);
	buf_release(&text);
	buf_release(&once);
	buf_release(&twice);
	return 0;
}

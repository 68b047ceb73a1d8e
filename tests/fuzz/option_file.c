/* MySQL's ~/.my.cnf. */
#include "base/memory.h"
#include "db/mysql/driver.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	json_t *settings = json_object();
	struct error err = {0};
	struct buf text = {0};

	buf_add_text(&text, "[client]\n");
	buf_add(&text, data, size);
	/* At the depth limit, no input can make it open a file. */
	if (db_mysql_parse_option_file(settings, text.data, text.length, DB_MYSQL_MAX_INCLUDE_DEPTH,
				       &err) < 0 &&
	    !*err.message)
		abort();
	json_decref(settings);
	buf_release(&text);
	return 0;
}

/* MySQL's five TLS modes, in each of the two client libraries. */
#include "db/mysql/driver.h"

#ifdef MARIADB_PACKAGE_VERSION_ID
#include <mysql/plugin_auth.h>
#include <stdlib.h>

#define GUARD_NAME "diffsync_tls_guard"

/* As in client_plugin.h, which needs headers that Debian does not ship. */
#define AUTHENTICATION_PLUGIN 2
#define AUTHENTICATION_INTERFACE 0x0101

struct authentication_plugin {
	struct st_mysql_client_plugin header;
	int (*authenticate)(MYSQL_PLUGIN_VIO *vio, MYSQL *conn);
	void (*hash_password)(void);
};

static _Thread_local enum tls_mode requested_mode;

/* Asked for TLS by a server that has none, this library goes on without it, yet treats the
 * connection as secure and sends caching_sha2_password's password in the clear. An authentication
 * plugin is the one hook between the server's greeting and the login. This one sends no secret, so
 * the server answers by naming the account's real plugin. */
static int check_greeting(MYSQL_PLUGIN_VIO *vio, MYSQL *conn)
{
	my_bool off = 0;

	if (!(conn->server_capabilities & CLIENT_SSL)) {
		if (requested_mode >= TLS_REQUIRED)
			return CR_ERROR;
		mysql_ssl_set(conn, NULL, NULL, NULL, NULL, NULL);
		mysql_options(conn, MYSQL_OPT_SSL_CRL, NULL);
		mysql_options(conn, MYSQL_OPT_SSL_ENFORCE, &off);
	}
	return vio->write_packet(vio, NULL, 0) ? CR_ERROR : CR_OK;
}

static void register_guard(MYSQL *conn)
{
	static struct authentication_plugin guard = {
		.header = {.type = AUTHENTICATION_PLUGIN,
			   .interface_version = AUTHENTICATION_INTERFACE,
			   .name = GUARD_NAME},
		.authenticate = check_greeting,
	};

	/* After the first time this fails, harmlessly: it is there already. */
	mysql_client_register_plugin(conn, &guard.header);
	mysql_options(conn, MYSQL_DEFAULT_AUTH, GUARD_NAME);
}

/* The library parses the system's CA bundle even if it is to verify nothing, which takes longer
 * than all the rest of a small run. Only the first connection, before any thread, sets this. */
static void skip_system_certificates(void)
{
	static const char variable[] = "SSL_CERT_FILE", none[] = "/dev/null";

	if (strcmp(getenv(variable) ?: "", none) != 0)
		setenv(variable, none, 1);
}

void db_mysql_set_tls(MYSQL *conn, enum tls_mode mode)
{
	/* Before 3.4 this library checks the chain whenever it is given a CA. From then on it has
	 * one switch for the chain and the name. */
	my_bool on = (my_bool)(mode != TLS_DISABLED);
	my_bool verified =
		(my_bool)(mode == TLS_VERIFY_IDENTITY ||
			  (mode == TLS_VERIFY_CA && MARIADB_PACKAGE_VERSION_ID >= 30400));

	requested_mode = mode;
	mysql_options(conn, MYSQL_OPT_SSL_ENFORCE, &on);
	mysql_options(conn, MYSQL_OPT_SSL_VERIFY_SERVER_CERT, &verified);
	if (mode == TLS_PREFERRED || mode == TLS_REQUIRED)
		skip_system_certificates();
	if (on)
		register_guard(conn);
}
#else
void db_mysql_set_tls(MYSQL *conn, enum tls_mode mode)
{
	static const unsigned modes[] = {SSL_MODE_DISABLED, SSL_MODE_PREFERRED, SSL_MODE_REQUIRED,
					 SSL_MODE_VERIFY_CA, SSL_MODE_VERIFY_IDENTITY};
	/* Without TLS, a first login needs the server's key, which MariaDB's library asks for too.
	 */
	bool may_ask_for_key = true;

	mysql_options(conn, MYSQL_OPT_SSL_MODE, &modes[mode]);
	mysql_options(conn, MYSQL_OPT_GET_SERVER_PUBLIC_KEY, &may_ask_for_key);
}
#endif

/* MySQL: from a URL to a connection, with the TLS parameters of MySQL's own URLs. */
#include "base/calendar.h"
#include "base/env.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/text.h"
#include "db/mysql/driver.h"
#include "db/socket.h"

#include <errmsg.h>
#include <mysqld_error.h>
#include <strings.h>

#define MAX_PACKET_SIZE GIB

struct connect_settings {
	enum tls_mode mode;
	bool has_mode, has_ca;
	const char *socket, *password;
	const json_t *file; /* fills in what the URL leaves out */
};

/* ssl-mode, ssl_mode and sslMode are all in use. */
static bool matches_option_name(const char *typed, const char *name)
{
	for (;; typed++, name++) {
		typed += *typed == '-' || *typed == '_';
		name += *name == '-' || *name == '_';
		if (strncasecmp(typed, name, 1) != 0 || !*name)
			return !*typed && !*name;
	}
}

static int parse_tls_mode(struct connect_settings *s, const char *value, struct error *err)
{
	static const char *const modes[] = {"DISABLED", "PREFERRED", "REQUIRED", "VERIFY_CA",
					    "VERIFY_IDENTITY"};

	for (size_t i = 0; i < ARRAY_LENGTH(modes); i++) {
		s->mode = (enum tls_mode)i;
		if (matches_option_name(value, modes[i]))
			return 0;
	}
	return error_set(err, ERR_USAGE,
			 "ssl-mode takes DISABLED, PREFERRED, REQUIRED, VERIFY_CA or "
			 "VERIFY_IDENTITY, not '%s'",
			 value);
}

static int apply_parameter(MYSQL *conn, struct connect_settings *s, const char *name,
			   const char *value, struct error *err)
{
	static const struct {
		const char *name;
		enum mysql_option option;
	} library_options[] = {
		{"ssl-ca", MYSQL_OPT_SSL_CA},	  {"ssl-capath", MYSQL_OPT_SSL_CAPATH},
		{"ssl-cert", MYSQL_OPT_SSL_CERT}, {"ssl-key", MYSQL_OPT_SSL_KEY},
		{"ssl-crl", MYSQL_OPT_SSL_CRL},	  {"ssl-cipher", MYSQL_OPT_SSL_CIPHER},
	};

	s->has_ca |= matches_option_name(name, "ssl-ca") || matches_option_name(name, "ssl-capath");
	for (size_t i = 0; i < ARRAY_LENGTH(library_options); i++) {
		if (matches_option_name(name, library_options[i].name)) {
			mysql_options(conn, library_options[i].option, value);
			return 0;
		}
	}
	if (matches_option_name(name, "ssl-mode")) {
		s->has_mode = true;
		return parse_tls_mode(s, value, err);
	}
	if (matches_option_name(name, "socket")) {
		s->socket = value;
		return 0;
	}
	if (matches_option_name(name, "password")) {
		s->password = value;
		return 0;
	}
	error_set(err, ERR_USAGE, "the database URL has the unknown parameter '%s'", name);
	return error_add_hint(err,
			      "MySQL URLs take ssl-mode, ssl-ca, ssl-capath, ssl-cert, ssl-key, "
			      "ssl-crl, ssl-cipher, socket and password");
}

static bool has_parameter(const struct db_url *url, const char *name)
{
	for (size_t i = 0; i < url->parameters.count; i += 2)
		if (matches_option_name(url->parameters.items[i], name))
			return true;
	return false;
}

/* For a URL without ssl-mode. The file neither replaces nor weakens what the URL has set. */
static int apply_tls_from_file(MYSQL *conn, const struct db_url *url, struct connect_settings *s,
			       struct error *err)
{
	static const char *const names[] = {"ssl-mode", "ssl-ca",  "ssl-capath", "ssl-cert",
					    "ssl-key",	"ssl-crl", "ssl-cipher"};
	/* MariaDB's way to say VERIFY_IDENTITY. */
	const json_t *verify = json_get_member(s->file, "ssl-verify-server-cert");
	const char *word = json_is_string(verify) ? json_string_value(verify) : "1";
	bool url_has_ca = s->has_ca;

	if (verify && strcmp(word, "0") != 0 && strcasecmp(word, "off") != 0 &&
	    strcasecmp(word, "false") != 0) {
		s->has_mode = true;
		s->mode = TLS_VERIFY_IDENTITY;
	}
	for (size_t i = 0; i < ARRAY_LENGTH(names); i++) {
		const char *value = json_get_text(s->file, names[i]);

		if (has_parameter(url, names[i]) ||
		    (url_has_ca && text_starts_with(names[i], "ssl-ca")))
			continue;
		if (value && apply_parameter(conn, s, names[i], value, err) < 0)
			return error_wrap(err, "~/.my.cnf");
	}
	if (url_has_ca && s->mode < TLS_VERIFY_CA)
		s->mode = TLS_VERIFY_CA;
	return 0;
}

static int configure_connection(MYSQL *conn, const struct db_url *url, int64_t timeout,
				struct connect_settings *s, struct error *err)
{
	int64_t seconds = (timeout + SECOND - 1) / SECOND;
	unsigned connect_seconds =
		seconds && seconds < CONNECT_SECONDS ? (unsigned)seconds : CONNECT_SECONDS;
	unsigned off = 0, tcp = MYSQL_PROTOCOL_TCP;
	/* The library keeps it in milliseconds, in an int. */
	unsigned read_seconds = seconds > INT32_MAX / 1000 ? 0 : (unsigned)seconds;
	unsigned long packet = MAX_PACKET_SIZE;

	for (size_t i = 0; i < url->parameters.count; i += 2)
		if (apply_parameter(conn, s, url->parameters.items[i], url->parameters.items[i + 1],
				    err) < 0)
			return -1;
	if (!s->has_mode && apply_tls_from_file(conn, url, s, err) < 0)
		return -1;
	if (!s->has_mode)
		s->mode = s->has_ca ? TLS_VERIFY_CA : TLS_PREFERRED;
	if (s->mode == TLS_VERIFY_CA && !s->has_ca)
		return error_set(err, ERR_USAGE, "ssl-mode=VERIFY_CA needs ssl-ca=FILE in the URL");
	db_mysql_set_tls(conn, s->mode);
	mysql_options(conn, MYSQL_SET_CHARSET_NAME, "utf8mb4");
	mysql_options(conn, MYSQL_OPT_CONNECT_TIMEOUT, &connect_seconds);
	mysql_options(conn, MYSQL_OPT_READ_TIMEOUT, &read_seconds);
	mysql_options(conn, MYSQL_OPT_LOCAL_INFILE, &off);
	mysql_options(conn, MYSQL_OPT_MAX_ALLOWED_PACKET, &packet);
	mysql_options4(conn, MYSQL_OPT_CONNECT_ATTR_ADD, "program_name", "diffsync");
	/* Otherwise "localhost:3307" would mean the default socket, and so another server. */
	if (url->port && !s->socket)
		mysql_options(conn, MYSQL_OPT_PROTOCOL, &tcp);
	return 0;
}

static int reject_connection(MYSQL *conn, struct error *err)
{
	unsigned code = mysql_errno(conn);
	bool is_transient = code == CR_CONNECTION_ERROR || code == CR_CONN_HOST_ERROR ||
			    code == CR_SERVER_LOST || code == CR_SERVER_GONE_ERROR ||
			    code == ER_CON_COUNT_ERROR || code == ER_TOO_MANY_USER_CONNECTIONS;

	error_set(err, is_transient ? ERR_RETRY : ERR_FAILED, "cannot connect to MySQL: %s",
		  mysql_error(conn));
	if (code == ER_ACCESS_DENIED_ERROR)
		error_add_hint(err, "the password comes from the URL, MYSQL_PWD or ~/.my.cnf");
	if (code == CR_SSL_CONNECTION_ERROR)
		error_add_hint(
			err,
			"check ssl-mode and ssl-ca in the URL against the server's certificate");
	return -1;
}

static const char *get_setting(const char *given, const json_t *file, const char *name)
{
	return given ? given : json_get_text(file, name);
}

static int connect_with_settings(MYSQL *conn, const struct db_url *url, const json_t *file,
				 int64_t timeout, struct error *err)
{
	struct connect_settings s = {.password = url->password ? url->password
							       : env_get_text("MYSQL_PWD"),
				     .file = file};
	const char *port_text = url->port ? NULL : json_get_text(file, "port");
	int64_t port = url->port;

	if (port_text && (!parse_int64(port_text, strlen(port_text), &port) || port >> 16))
		return error_set(err, ERR_USAGE,
				 "the port in ~/.my.cnf is not a number up to 65535");
	if (configure_connection(conn, url, timeout, &s, err) < 0)
		return -1;
	bool is_open = mysql_real_connect(conn, get_setting(url->host, file, "host"),
					  get_setting(url->user, file, "user"),
					  get_setting(s.password, file, "password"),
					  get_setting(url->database, file, "database"),
					  (unsigned)port, get_setting(s.socket, file, "socket"), 0);
	bool has_handshake = conn->server_capabilities != 0;
	if (s.mode >= TLS_REQUIRED &&
	    (is_open ? !mysql_get_ssl_cipher(conn)
		     : has_handshake && !(conn->server_capabilities & CLIENT_SSL))) {
		error_set(err, ERR_FAILED,
			  "cannot connect to MySQL: the server does not offer TLS");
		return error_add_hint(
			err, "turn TLS on in the server, or put ssl-mode=PREFERRED in the URL");
	}
	return is_open ? 0 : reject_connection(conn, err);
}

MYSQL *db_mysql_open_connection(const struct db_url *url, int64_t timeout, struct error *err)
{
	MYSQL *conn = require_allocation(mysql_init(NULL));
	json_t *file = db_mysql_read_option_file(err);
	int rc = file ? connect_with_settings(conn, url, file, timeout, err) : -1;

	json_decref(file);
	if (rc == 0)
		return conn;
	mysql_close(conn);
	return NULL;
}

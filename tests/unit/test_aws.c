/* Signatures, addresses and XML. Nothing here makes a request. */
#include "aws/providers.h"
#include "aws/s3.h"
#include "aws/xml.h"
#include "base/calendar.h"
#include "unit.h"

#include <stdlib.h>

static void expect_signature(struct http_request request, const char *header, const char *signature)
{
	struct aws_keys keys = {(char[]){"AKIDEXAMPLE"},
				(char[]){"wJalrXUtnFEMI/K7MDENG+bPxRfiCYEXAMPLEKEY"}, NULL, 0};
	char hash[SHA256_HEX_BUFFER_SIZE];
	int64_t time = time_from_date(2015, 8, 30) + 12 * HOUR + 36 * MINUTE;
	struct error err = {0};

	if (header)
		list_append(&request.headers, header);
	assert_int_equal(http_body_compute_sha256(&request.body, hash, &err), 0);
	assert_int_equal(sigv4_sign(&(struct sigv4){&keys, "service", "us-east-1", hash, time},
				    &request, &err),
			 0);
	assert_string_equal(strrchr(request.headers.items[request.headers.count - 1], '=') + 1,
			    signature);
	list_release(&request.headers);
}

TEST(signatures_match_the_published_vectors)
{
	expect_signature((struct http_request){.url = "https://example.amazonaws.com/"}, NULL,
			 "5fa00fa31553b73ebf1942676e86291e8372ff2a2260956d9b8aae1d763fbf31");
	expect_signature(
		(struct http_request){
			.url = "https://example.amazonaws.com:443?Param2=value2&Param1=value1"},
		NULL, "b97d918cfa904a5beff61c982a1b6f458b799221646efd99d3219ec94cdf2500");
	expect_signature((struct http_request){.url = "https://example.amazonaws.com/ሴ"}, NULL,
			 "8318018e0b0f223aa2bbf98705b62bb787dc9c0e678f255a891fd03141be5d85");
	expect_signature((struct http_request){.method = "POST",
					       .url = "https://example.amazonaws.com/",
					       .body = {.data = "Param1=value1", .length = 13}},
			 "Content-Type:  application/x-www-form-urlencoded ",
			 "ff11897932ad3f4e8b18135d722051e5ac45fc38421b1da7b9d196a0fe09473a");
}

static void expect_url(const char *bucket, const char *region, const char *expected)
{
	struct error err = {0};
	char *url = s3_build_url(&(struct aws_settings){0}, bucket, region,
				 &(struct s3_request){.key = "dt=1/a b"}, &err);

	assert_string_equal(url, expected);
	free(url);
}

TEST(only_a_dns_label_bucket_name_goes_in_the_host)
{
	setenv("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "true", 1);
	expect_url("ops", "eu-west-1", "https://ops.s3.eu-west-1.amazonaws.com/dt%3D1/a%20b");
	expect_url("a.b", "cn-north-1", "https://s3.cn-north-1.amazonaws.com.cn/a.b/dt%3D1/a%20b");
	expect_url("ops", "eusc-de-east-1",
		   "https://ops.s3.eusc-de-east-1.amazonaws.eu/dt%3D1/a%20b");
}

TEST(a_request_for_fips_never_gets_the_default_endpoint)
{
	struct aws_settings settings = {.profile = json_pack("{ss}", "use_fips_endpoint", "true")};
	struct error err = {0};

	setenv("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "true", 1);
	assert_null(aws_get_endpoint(&settings, "glue", "glue", "us-east-1", &err));
	assert_non_null(strstr(err.message, "use_fips_endpoint is not supported"));
	aws_settings_release(&settings);
}

/* Takes over `url`. */
static void assert_url_equal(char *url, const char *expected)
{
	assert_non_null(url);
	assert_string_equal(url, expected);
	free(url);
}

/* The expected hosts are those that botocore's endpoint rules give. */
TEST(dual_stack_endpoints_follow_the_service_and_partition)
{
	static const char *const cases[][3] = {
		{"s3", "eu-west-1", "https://s3.dualstack.eu-west-1.amazonaws.com"},
		{"s3", "cn-north-1", "https://s3.dualstack.cn-north-1.amazonaws.com.cn"},
		{"glue", "eu-west-1", "https://glue.eu-west-1.api.aws"},
		{"sts", "cn-north-1", "https://sts.cn-north-1.api.amazonwebservices.com.cn"},
		{"dynamodb", "eusc-de-east-1",
		 "https://dynamodb.eusc-de-east-1.api.amazonwebservices.eu"},
	};
	struct aws_settings settings = {
		.profile = json_pack("{ss}", "use_dualstack_endpoint", "true")};
	struct error err = {0};

	setenv("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "true", 1);
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
		assert_url_equal(
			aws_get_endpoint(&settings, cases[i][0], cases[i][0], cases[i][1], &err),
			cases[i][2]);
	aws_settings_release(&settings);
}

TEST(s3_settings_select_the_host_and_the_addressing_style)
{
	/* A setting, its value, endpoint_url, and the expected URL. */
	static const char *const cases[][4] = {
		{"s3.use_dualstack_endpoint", "true", NULL,
		 "https://ops.s3.dualstack.eu-west-1.amazonaws.com/k"},
		{"s3.addressing_style", "path", NULL, "https://s3.eu-west-1.amazonaws.com/ops/k"},
		{"s3.addressing_style", "auto", "https://s3.invalid", "https://s3.invalid/ops/k"},
		{"s3.addressing_style", "virtual", "https://me@s3.invalid:9000",
		 "https://me@ops.s3.invalid:9000/k"},
		{"s3.addressing_style", "virtual", "http://127.0.0.1:9000",
		 "http://127.0.0.1:9000/ops/k"},
		{"s3.addressing_style", "virtual", "http://[::1]", "http://[::1]/ops/k"},
	};
	struct error err = {0};

	unsetenv("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS");
	unsetenv("AWS_ENDPOINT_URL");
	unsetenv("AWS_ENDPOINT_URL_S3");
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		struct aws_settings settings = {.profile = json_pack("{ss ss*}", cases[i][0],
								     cases[i][1], "endpoint_url",
								     cases[i][2])};

		assert_url_equal(s3_build_url(&settings, "ops", "eu-west-1",
					      &(struct s3_request){.key = "k"}, &err),
				 cases[i][3]);
		aws_settings_release(&settings);
	}
}

TEST(the_metadata_endpoint_follows_its_mode)
{
	struct aws_settings settings = {
		.profile = json_pack("{ss}", "ec2_metadata_service_endpoint_mode", "IPv6")};
	struct error err = {0};

	unsetenv("AWS_EC2_METADATA_SERVICE_ENDPOINT");
	unsetenv("AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE");
	assert_url_equal(aws_get_metadata_endpoint(&settings, &err), "http://[fd00:ec2::254]");
	setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE", "ipv4", 1);
	assert_url_equal(aws_get_metadata_endpoint(&settings, &err), "http://169.254.169.254");
	setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE", "6", 1);
	assert_null(aws_get_metadata_endpoint(&settings, &err));
	assert_non_null(strstr(err.message, "must be IPv4 or IPv6, not '6'"));
	setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", "http://127.0.0.1:1/", 1);
	assert_url_equal(aws_get_metadata_endpoint(&settings, &err), "http://127.0.0.1:1");
	aws_settings_release(&settings);
}

static bool container_url_is_allowed(const char *setting)
{
	struct error err = {0};

	unsetenv("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
	setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", setting, 1);
	char *url = aws_get_container_url(&err);
	bool allowed = url;
	free(url);
	return allowed;
}

TEST(cleartext_http_for_container_keys_is_limited_to_local_hosts)
{
	assert_true(container_url_is_allowed("http://127.0.0.2:8080/keys"));
	assert_true(container_url_is_allowed("http://[::1]/keys"));
	assert_true(container_url_is_allowed("https://agent.invalid/keys"));
	assert_false(container_url_is_allowed("http://agent.invalid/keys"));
	assert_false(container_url_is_allowed("http://127.0.0.1.invalid/keys"));
}

TEST(xml_becomes_json_only_when_complete)
{
	const char *text = "<L a='b'>\n <C><K>a&amp;b</K></C>\n <T/></L>";
	const char *with_entities = "<!DOCTYPE a [<!ENTITY b 'c'>]><a>&b;</a>";
	json_t *json = xml_parse(text, strlen(text), "C");
	struct buf dumped = {0};

	buf_add_json(&dumped, json);
	assert_string_equal(buf_get_text(&dumped), "{\"L\":{\"C\":[{\"K\":\"a&b\"}],\"T\":\"\"}}");
	for (size_t length = 0; length < strlen(text); length++)
		assert_null(xml_parse(text, length, "C"));
	assert_null(xml_parse(with_entities, strlen(with_entities), NULL));
	buf_release(&dumped);
	json_decref(json);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(signatures_match_the_published_vectors),
		cmocka_unit_test(only_a_dns_label_bucket_name_goes_in_the_host),
		cmocka_unit_test(a_request_for_fips_never_gets_the_default_endpoint),
		cmocka_unit_test(dual_stack_endpoints_follow_the_service_and_partition),
		cmocka_unit_test(s3_settings_select_the_host_and_the_addressing_style),
		cmocka_unit_test(the_metadata_endpoint_follows_its_mode),
		cmocka_unit_test(cleartext_http_for_container_keys_is_limited_to_local_hosts),
		cmocka_unit_test(xml_becomes_json_only_when_complete),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

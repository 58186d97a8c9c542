#include "cli/import/translate.h"
#include "unit.h"

#define RESOURCE(group, kind, name) \
    "---\napiVersion: " group ".knative.dev/v1\nkind: " kind "\nmetadata: {name: " name "}\nspec:\n"
#define BROKER(name) RESOURCE("eventing", "Broker", name)
#define TRIGGER(name) RESOURCE("eventing", "Trigger", name)
#define SEQUENCE(name) RESOURCE("flows", "Sequence", name)
#define PARALLEL(name) RESOURCE("flows", "Parallel", name)
#define TO_URL "  subscriber: {uri: 'http://a'}\n"

/* The result of the latest import. */
static buffer lua, notes;
static error fault;

static bool try_import(slice bytes) {
    buffer_clear(&lua);
    buffer_clear(&notes);
    return import_translate(&(import_file){"in.yaml", bytes}, 1, &lua, &notes, &fault);
}

static void import_bytes(slice bytes) {
    if (!try_import(bytes)) fail_msg("%s", fault.message);
}

#define import(text) import_bytes(SLICE(text))
#define assert_lua(part) assert_contains(buffer_text(&lua), part)
#define assert_no_lua(part) assert_null(strstr(buffer_text(&lua), part))
#define assert_noted(part) assert_contains(buffer_text(&notes), part)

static void assert_refused(const char *text, const char *message) {
    assert_false(try_import(slice_of(text)));
    assert_contains(fault.message, message);
}

TEST(the_shop_gets_its_policies_flows_and_notes) {
    buffer shop = {0};
    unit_read_shared("cases/knative/shop.yaml", &shop);
    import_bytes(buffer_slice(&shop));
    buffer_free(&shop);
    assert_lua(
        "local billing = weir.sink(\"shop.billing\", {\n"
        "  url = under(weir.env(\"SHOP_BILLING_URL\", \"http://billing.shop.svc.cluster.local\"), \"/charge\"),\n"
        "  mode = \"structured\",\n"
        "  timeout = \"5s\",\n"
        "  retry = { attempts = 3, backoff = \"linear\", base = \"1s\" },\n"
        "  replies = \"/shop/default\",\n"
        "  dead_letter = { to = billing_dead_letters },\n"
        "})\n"
        "weir.on({\n"
        "  request_path = \"/shop/default\",\n"
        "  weir.filter { attributes = { type = \"shop.order.placed\" } },\n"
        "}, billing)\n");
    assert_lua("attempts = 6, backoff = \"exponential\", base = \"500ms\" },\n"
               "  replies = \"/shop/default\",\n  dead_letter = { to = graveyard },\n})\n"
               "weir.on({ request_path = \"/shop/default\" }, audit)\n");
    assert_lua(
        "  replies = review_score,\n})\nweir.on({ request_path = \"/shop/sequences/review\" }, review_fraud)");
    assert_lua("  replies = notify_sms,\n})\nlocal function notify(ev)\n"
               "  notify_mail:send(ev)\n  notify_sms_filter:send(ev)\nend\n");
    assert_lua("weir.on({ request_path = \"/shop/internal\" }, ops)");
    assert_lua(
        "-- Not carried over:\n-- - ConfigMap shop/settings\n-- - Trigger shop/audit: subscriber.audience");
    assert_noted("in.yaml:31: not carried over: Trigger shop/audit: subscriber.audience");
}

TEST(a_bare_trigger_gets_the_default_namespace_broker_and_policy) {
    import(TRIGGER("t") TO_URL);
    assert_lua("retry = { attempts = 11, backoff = \"exponential\", base = \"200ms\" },");
    assert_lua("weir.on({ request_path = \"/default/default\" }, t)");
    assert_string_equal(
        buffer_text(&notes),
        "in.yaml:2: Trigger default/t: Broker default/default was not given, so it is assumed\n");
}

TEST(a_triggers_delivery_replaces_its_brokers_whole) {
    import(BROKER("default") "  delivery: {retry: 3, deadLetterSink: {uri: 'http://dead'}}\n" TRIGGER("t")
               TO_URL "  delivery: {timeout: PT1M30S}\n");
    assert_lua("  timeout = \"90s\",\n  retry = { attempts = 1 },\n");
    assert_no_lua("dead");
}

TEST(waits_beyond_weirs_usual_cap_are_kept) {
    import(TRIGGER("t") TO_URL "  delivery: {retry: 4, backoffDelay: PT2M}\n");
    assert_lua("base = \"2m\", cap = \"16m\" }");
    import(TRIGGER("t") TO_URL "  delivery: {retry: 2000000000, backoffDelay: PT1S}\n");
    assert_lua("cap = \"24h\"");
    import(TRIGGER("t") TO_URL "  delivery: {retry: 30, backoffDelay: PT1S, backoffMax: PT10M}\n");
    assert_lua("base = \"1s\", cap = \"10m\" }");
    import(TRIGGER("t") TO_URL "  delivery: {retry: 3, backoffDelay: PT9S, backoffMax: PT2S}\n");
    assert_lua("base = \"2s\", cap = \"2s\" }");
}

TEST(empty_filters_pass_everything_and_filters_overrides_filter) {
    import(TRIGGER("a") TO_URL "  filter: {attributes: {}}\n" TRIGGER("b") TO_URL
           "  filters: [{}, {all: []}, {not: {any: [{cesql: ''}]}}]\n");
    assert_no_lua("weir.filter");
    import(TRIGGER("c") TO_URL
           "  filter: {attributes: {type: old}}\n  filters: [{}, {exact: {n: 010, in: true}}]\n");
    assert_lua("weir.filter { exact = { n = \"010\", [\"in\"] = \"true\" } },");
    assert_noted("in.yaml:7: not carried over: Trigger default/c: spec.filter");
}

TEST(a_member_that_slipped_out_of_the_spec_is_named) {
    import(TRIGGER("t") TO_URL "filter: {attributes: {type: a}}\nstatus: {ready: true}\n");
    assert_noted("not carried over: Trigger default/t: filter\n");
    assert_no_lua("status");
}

TEST(a_trigger_whose_filter_weir_lacks_is_left_out) {
    import(TRIGGER("a") TO_URL "  filters: [{regex: {type: x}}]\n" TRIGGER("b") TO_URL
           "  filters: [{cesql: 'MINE(id)'}]\n");
    assert_no_lua("weir.on");
    assert_noted("Trigger default/a: all of it, because weir has no filter dialect \"regex\"");
    assert_noted(
        "Trigger default/b: all of it, because of its cesql filter (column 1: there is no function MINE)");
}

TEST(brokers_and_flows_may_feed_each_other_in_a_ring) {
    import(
        TRIGGER("t") "  subscriber: {ref: {kind: Broker, name: b, namespace: other}}\n" SEQUENCE("s") "  steps: [{uri: 'http://a'}, {ref: {kind: Parallel, name: p}}, {uri: 'http://never'}]\n" PARALLEL(
            "p") "  branches:\n"
                 "  - subscriber: {ref: {kind: Sequence, name: s}}\n"
                 "  - {subscriber: {uri: 'http://b'}, delivery: {retry: 1}}\n"
                 "  reply: {uri: 'http://c'}\n");
    assert_lua("weir.on({ request_path = \"/default/default\" }, function(ev)\n"
               "  weir.emit(ev, { path = \"/other/b\" })\nend)\n");
    assert_lua(
        "  replies = \"/default/parallels/p\",\n})\nweir.on({ request_path = \"/default/sequences/s\" }, s_step_1)");
    assert_lua(
        "attempts = 2, backoff = \"exponential\", base = \"200ms\" },\n  replies = p_branch_2_reply,\n");
    assert_lua("  weir.emit(ev, { path = \"/default/sequences/s\" })\n  p_branch_2:send(ev)\n");
    assert_no_lua("http://never");
    assert_noted("Sequence default/s: what follows this step (Parallel default/p never replies");
    assert_noted("Broker other/b: it has no Triggers");
}

TEST(refs_become_cluster_addresses_with_a_variable_each) {
    import(
        TRIGGER("a") "  subscriber: {ref: {kind: Service, name: x-y, namespace: n}}\n" TRIGGER("b") "  subscriber: {ref: {kind: Service, name: y, namespace: n-x}, uri: 'in?a=1'}\n" TRIGGER(
            "c") "  subscriber: {ref: {kind: Channel, name: c, namespace: 1st}}\n"
                 "  delivery: {deadLetterSink: {ref: {kind: Broker, name: dead}}}\n");
    assert_lua("weir.env(\"N_X_Y_URL\", \"http://x-y.n.svc.cluster.local\")");
    assert_lua("under(weir.env(\"N_X_Y_URL_2\", \"http://y.n-x.svc.cluster.local\"), \"/in?a=1\")");
    assert_lua("weir.env(\"TO_1ST_C_URL\", \"http://c-kn-channel.1st.svc.cluster.local\")");
    assert_lua("weir.env(\"DEFAULT_DEAD_URL\", \"http://127.0.0.1:8080/default/dead\")");
}

TEST(text_stays_text_in_strings_names_and_comments) {
    import(TRIGGER("\"end\\nos.exit()\"") TO_URL
           "  broker: '*'\n  \"x\\ry\": 1\n"
           "  filter: {attributes: {subject: \"\\\"\\\\\\n\\01\\u202e]]é'\"}}\n" TRIGGER("end")
               TO_URL TRIGGER("weir") TO_URL TRIGGER("to-end") TO_URL);
    assert_lua("subject = \"\\\"\\\\\\n\\0001\\226\\128\\174]]é'\"");
    assert_lua(
        "-- Trigger default/end\\nos.exit()\nlocal end_os_exit__ = weir.sink(\"default.end-os.exit--\", {");
    assert_lua("request_path = \"/default/%2A\"");
    assert_lua("local to_end = ");
    assert_lua("local to_end_2 = ");
    assert_lua("local to_weir = ");
    assert_no_lua("\r");
    assert_noted("spec.x\\x0dy\n");
}

TEST(more_sinks_than_lua_has_locals_go_into_a_table) {
    buffer many = {0};
    for (int i = 0; i < 300; i++)
        buffer_printf(&many, TRIGGER("t%d") TO_URL, i);
    import_bytes(buffer_slice(&many));
    buffer_free(&many);
    assert_lua("local sinks = {}\n");
    assert_lua("\nsinks.t299 = weir.sink(");
    assert_lua("}, sinks.t299)\n");
    assert_no_lua("local t");
}

#define PLAIN BROKER("default") TRIGGER("t") TO_URL "  filter:\n    attributes:\n      subject: é😀\n"
#define BROKER_JSON "{\"kind\":\"Broker\",\n\t\"metadata\":{\"name\":\"default\"}}"
#define TRIGGER_JSON                                                                                           \
    "{\"kind\":\"Trigger\",\"metadata\":{\"name\":\"t\"},\"spec\":{\"subscriber\":{\"uri\":\"http:\\/\\/a\"}," \
    "\"filter\":{\"attributes\":{\"subject\":\"\\u00e9\\ud83d\\ude00\"}},\"delivery\":null}}"

static void assert_same_as_plain(slice bytes) {
    import(PLAIN);
    buffer expected = {0};
    buffer_add(&expected, buffer_slice(&lua));
    import_bytes(bytes);
    assert_string_equal(buffer_text(&lua), buffer_text(&expected));
    buffer_free(&expected);
}

TEST(lists_json_and_anchors_give_the_same_pipeline) {
    assert_same_as_plain(SLICE("# nothing\n---\n---\n" PLAIN "...\n"));
    assert_same_as_plain(SLICE("[" BROKER_JSON "," TRIGGER_JSON "]"));
    assert_same_as_plain(SLICE(BROKER_JSON "\n" TRIGGER_JSON));
    assert_same_as_plain(SLICE("{\"kind\":\"List\",\"items\":[" BROKER_JSON "," TRIGGER_JSON "]}"));
    assert_same_as_plain(
        SLICE("kind: List\nitems:\n"
              "- &broker {kind: Broker, metadata: {name: default}, status: {x: &s é😀}}\n"
              "- kind: Trigger\n  <<: [*broker]\n  metadata: {name: t}\n"
              "  spec: {subscriber: {uri: 'http://a'}, filter: {attributes: {subject: *s}}}\n"));
}

TEST(marks_crlf_and_utf16_give_the_same_pipeline) {
    assert_same_as_plain(SLICE("\xEF\xBB\xBF" BROKER("default") "\xEF\xBB\xBF" TRIGGER("t") TO_URL
                               "  filter:\r\n    attributes:\r\n      subject: é😀\r\n"));
    static const uint16_t units[] = u"\uFEFF" PLAIN;
    for (size_t form = 0; form < 4; form++) {
        bool big_endian = form & 1, unmarked = form & 2;
        buffer bytes = {0};
        for (size_t i = unmarked; units[i]; i++) {
            buffer_add_char(&bytes, (char)(big_endian ? units[i] >> 8 : units[i] & 0xFF));
            buffer_add_char(&bytes, (char)(big_endian ? units[i] & 0xFF : units[i] >> 8));
        }
        assert_same_as_plain(buffer_slice(&bytes));
        buffer_free(&bytes);
    }
}

TEST(resources_may_be_spread_over_files_and_the_later_of_two_holds) {
    const import_file files[] = {
        {"a.yaml", SLICE(TRIGGER("t") TO_URL BROKER("default") "  delivery: {retry: 1}\n")},
        {"b.yaml", SLICE(BROKER("default") "  delivery: {retry: 7}\n")},
    };
    buffer_clear(&lua);
    assert_true(import_translate(files, COUNT_OF(files), &lua, &notes, &fault));
    assert_lua("attempts = 8");
    assert_noted("b.yaml:2: Broker default/default: this replaces the one at a.yaml:8");
}

TEST(an_unusable_file_gets_its_line_and_cause) {
    assert_refused("", "there is no Broker, Trigger, Sequence or Parallel in in.yaml");
    assert_refused("kind: Broker\nmetadata:\n\tname: a\n",
                   "in.yaml:3: invalid YAML: indent with spaces, not tabs");
    assert_refused("```yaml\nkind: Broker\n```\n", "in.yaml:1: invalid YAML: remove the Markdown fence");
    assert_refused("kind:\u00A0Broker\nspec: {}\n", "in.yaml:1: invalid YAML: a no-break space");
    assert_refused("spec: {}\nkind:\u00A0Broker\nstatus: {}\n", "in.yaml:2: invalid YAML: a no-break space");
    assert_refused("{{- if .Values.on }}\nkind: Broker\n", "in.yaml:1: invalid YAML: render the template");
    assert_refused("kind: Broker\nspec: @\n", "in.yaml:2: invalid YAML: found character that cannot");
    assert_refused("kind: Broker\n\n# K\xF6ln\n", "in.yaml:3: not text in UTF-8 or UTF-16");
    assert_refused("kind: Broker\nspec: {}\nkind: Trigger\n",
                   "in.yaml:3: \"kind\" is given twice (is a \"---\" missing?)");
    assert_refused("kind: Broker\nspec: {{ .Values.spec }}\n",
                   "in.yaml:2: a key must be text (is this a template");
    assert_refused("\nname: a\n", "in.yaml:2: this is not a Kubernetes resource");
    assert_refused("kind: Trigger\n", "in.yaml:1: the Trigger has no metadata.name");
    assert_refused("{\"kind\":\"Broker\",\n\n\"metadata\":[]}",
                   "in.yaml:3: metadata must be a map, not a list");
    assert_refused(TRIGGER("t") "  broker: b\n", "in.yaml:5: Trigger default/t: subscriber is missing");
    assert_refused(TRIGGER("t") "  subscriber:\n    uri: /x\n", "in.yaml:7: Trigger default/t: ");
    assert_refused(TRIGGER("t") "  subscriber: {ref: {kind: Service, name: a/b}}\n",
                   "\"a/b\" cannot be part of a host");
    assert_refused(TRIGGER("t") "  subscriber: {ref: {kind: Service, name: a}, uri: 'http://b'}\n",
                   "must be relative");
    assert_refused(TRIGGER("t") TO_URL "  filters: [{cesql: a = }]\n",
                   "in.yaml:7: Trigger default/t: cesql: column 4:");
    assert_refused(TRIGGER("t") TO_URL "  filters: [{exact: {a_b: c}}]\n",
                   "exact: \"a_b\" is not a valid attribute");
    assert_refused(TRIGGER("t") TO_URL "  filters: [{exact: {a: b}, prefix: {a: b}}]\n", "takes one dialect");
    assert_refused(BROKER("b") "  delivery: {retry: -1}\n",
                   "in.yaml:6: Broker default/b: retry is a whole number");
    assert_refused(BROKER("b") "  delivery: {backoffDelay: soon}\n",
                   "backoffDelay: \"soon\" is not a duration");
    assert_refused(BROKER("b") "  delivery: {format: xml}\n", "format is binary or json, not \"xml\"");
    assert_refused(SEQUENCE("s") "  steps: []\n", "Sequence default/s: it has no steps");
}

TEST(aliases_and_nesting_are_bounded) {
    buffer text = {0};
    buffer_add_text(&text, "a0: &a0 [x, x]\n");
    for (int i = 1; i < 60; i++)
        buffer_printf(&text, "a%d: &a%d [*a%d, *a%d]\n", i, i, i - 1, i - 1);
    assert_refused(buffer_text(&text), "aliases expand to more than 16MB");

    buffer_clear(&text);
    buffer_add_text(&text, "a0: &a0 x\n");
    for (int i = 1; i < 200; i++)
        buffer_printf(&text, "a%d: &a%d [*a%d]\n", i, i, i - 1);
    assert_refused(buffer_text(&text), "nested more than 100 deep");

    buffer_clear(&text);
    for (int i = 0; i < 100000; i++)
        buffer_add_char(&text, '[');
    assert_refused(buffer_text(&text), "in.yaml:1: nested more than 100 deep");
    assert_refused("a: &a [*a]\n", "no finished anchor comes before the alias *a");
    buffer_free(&text);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_shop_gets_its_policies_flows_and_notes),
        cmocka_unit_test(a_bare_trigger_gets_the_default_namespace_broker_and_policy),
        cmocka_unit_test(a_triggers_delivery_replaces_its_brokers_whole),
        cmocka_unit_test(waits_beyond_weirs_usual_cap_are_kept),
        cmocka_unit_test(empty_filters_pass_everything_and_filters_overrides_filter),
        cmocka_unit_test(a_member_that_slipped_out_of_the_spec_is_named),
        cmocka_unit_test(a_trigger_whose_filter_weir_lacks_is_left_out),
        cmocka_unit_test(brokers_and_flows_may_feed_each_other_in_a_ring),
        cmocka_unit_test(refs_become_cluster_addresses_with_a_variable_each),
        cmocka_unit_test(text_stays_text_in_strings_names_and_comments),
        cmocka_unit_test(more_sinks_than_lua_has_locals_go_into_a_table),
        cmocka_unit_test(lists_json_and_anchors_give_the_same_pipeline),
        cmocka_unit_test(marks_crlf_and_utf16_give_the_same_pipeline),
        cmocka_unit_test(resources_may_be_spread_over_files_and_the_later_of_two_holds),
        cmocka_unit_test(an_unusable_file_gets_its_line_and_cause),
        cmocka_unit_test(aliases_and_nesting_are_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

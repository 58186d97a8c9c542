#include "cli/flags.h"

#include <stdlib.h>

#include "cli/help.h"
#include "unit.h"

static const cli_flag post_flags[] = {
    {"data-dir", "DIR", "Where the queue is kept, which is a sentence long enough to need a second line",
     .from_environment = true},
    {"attr", "NAME=VALUE", "An attribute", .repeatable = true},
    {"watch", NULL, "Reload on changes", .from_environment = true},
    {0},
};
static const cli_command post = {"post",
                                 "Post events",
                                 .example = "weir post a",
                                 .flags = post_flags,
                                 .operands = "URL [FILE]",
                                 .fewest_operands = 1,
                                 .most_operands = 2};

static const cli_flag list_flags[] = {{"json", NULL, "As JSON"}, {0}};
static const cli_command box_commands[] = {
    {"list", "List them", .example = "weir box list", .flags = list_flags},
    {"purge", "Remove them", .example = "weir box purge"},
    {0},
};
static const cli_command box = {"box", "Look after a box", .flags = post_flags, .subcommands = box_commands};
static const cli_command wrap = {"wrap", .flags = list_flags, .most_operands = CLI_ANY_NUMBER,
                                 .passes_through = true};
static const cli_command *const commands[] = {&post, &box, &wrap, NULL};

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

static cli_args parsed(const char *const *words, flags_outcome expected) {
    cli_args args;
    error err;
    assert_int_equal(flags_parse(commands, words, &args, &err), expected);
    return args;
}

static void assert_refused(const char *const *words, const char *message) {
    cli_args args;
    error err;
    assert_int_equal(flags_parse(commands, words, &args, &err), FLAGS_WRONG);
    assert_string_equal(err.message, message);
    flags_free(&args);
}

TEST(flags_take_either_form_and_mix_with_operands) {
    cli_args args = parsed(WORDS("post", "--attr", "a=1", "url", "--attr=b=2", "--watch", "-"), FLAGS_RUN);
    size_t position = 0;
    assert_string_equal(cli_next_value(&args, "attr", &position), "a=1");
    assert_string_equal(cli_next_value(&args, "attr", &position), "b=2");
    assert_null(cli_next_value(&args, "attr", &position));
    assert_true(cli_has(&args, "watch"));
    assert_int_equal(args.operand_count, 2);
    assert_string_equal(args.operands[1], "-");
    flags_free(&args);
}

TEST(two_dashes_end_the_flags) {
    cli_args args = parsed(WORDS("post", "--", "--watch", "--help"), FLAGS_RUN);
    assert_false(cli_has(&args, "watch"));
    assert_string_equal(args.operands[1], "--help");
    flags_free(&args);
}

TEST(variables_stand_in_for_flags_that_were_not_given) {
    setenv("WEIR_DATA_DIR", "/from/variable", 1);
    setenv("WEIR_WATCH", "True", 1);
    setenv("WEIR_ATTR", "a=1", 1);
    cli_args args = parsed(WORDS("post", "url"), FLAGS_RUN);
    assert_string_equal(cli_value(&args, "data-dir"), "/from/variable");
    assert_true(cli_has(&args, "watch"));
    assert_false(cli_has(&args, "attr"));
    flags_free(&args);

    args = parsed(WORDS("post", "url", "--data-dir=/from/flag", "--watch=false"), FLAGS_RUN);
    assert_string_equal(cli_value(&args, "data-dir"), "/from/flag");
    assert_false(cli_has(&args, "watch"));
    flags_free(&args);

    setenv("WEIR_WATCH", "maybe", 1);
    assert_refused(WORDS("post", "url"), "WEIR_WATCH is true or false, not \"maybe\"");
    unsetenv("WEIR_DATA_DIR");
    unsetenv("WEIR_WATCH");
}

TEST(a_sub_command_takes_its_parents_flags_on_either_side) {
    cli_args args = parsed(WORDS("box", "--data-dir", "d", "list", "--json", "--watch"), FLAGS_RUN);
    assert_ptr_equal(args.command, &box_commands[0]);
    assert_string_equal(cli_value(&args, "data-dir"), "d");
    assert_true(cli_has(&args, "json") && cli_has(&args, "watch"));
    flags_free(&args);
}

TEST(a_command_that_passes_through_keeps_only_its_own_flags) {
    cli_args args = parsed(WORDS("wrap", "-o", "TAP", "--json", "--filter=a"), FLAGS_RUN);
    assert_true(cli_has(&args, "json"));
    assert_int_equal(args.operand_count, 3);
    assert_string_equal(args.operands[0], "-o");
    assert_string_equal(args.operands[2], "--filter=a");
    assert_null(args.operands[3]);
    flags_free(&args);
}

TEST(wrong_usage_says_what_to_change) {
    assert_refused(WORDS("psot"), "unknown command \"psot\" (did you mean \"post\"?)");
    assert_refused(WORDS("frobnicate"), "unknown command \"frobnicate\"");
    assert_refused(WORDS("--watch", "post"), "expected a command before \"--watch\"");
    assert_refused(WORDS("post", "--datadir=x"), "unknown flag \"--datadir\" (did you mean \"--data-dir\"?)");
    assert_refused(WORDS("post", "-watch"), "unknown flag \"-watch\" (did you mean \"--watch\"?)");
    assert_refused(WORDS("post", "--data"), "unknown flag \"--data\" (did you mean \"--data-dir\"?)");
    assert_refused(WORDS("post", "a", "--data-dir", "--watch"), "--data-dir needs a value: DIR");
    assert_refused(WORDS("post", "a", "--watch", "--watch"), "--watch is given twice");
    assert_refused(WORDS("post"), "post needs URL [FILE]");
    assert_refused(WORDS("post", "a", "b", "c"), "unexpected argument \"c\"");
    assert_refused(WORDS("box"), "box needs one of: list, purge");
    assert_refused(WORDS("box", "lsit"), "unknown command \"lsit\" (did you mean \"list\"?)");
    assert_refused(WORDS("box", "purge", "--json"), "unknown flag \"--json\"");
}

static void assert_help(const char *const *words, const char *expected) {
    cli_args args = parsed(words, FLAGS_HELP);
    buffer text = {0};
    help_for_command(&args, &text);
    assert_contains(buffer_text(&text), expected);
    buffer_free(&text);
    flags_free(&args);
}

TEST(help_is_made_from_the_commands_table) {
    assert_help(WORDS("post", "--help"),
                "Post events.\n\nUsage: weir post [FLAGS] URL [FILE]\n\nFlags:\n"
                "  --data-dir DIR          Where the queue is kept, which is a sentence long\n"
                "                          enough to need a second line [$WEIR_DATA_DIR]\n"
                "  --attr NAME=VALUE       An attribute (repeatable)\n"
                "  --watch                 Reload on changes [$WEIR_WATCH]\n\n"
                "Example:\n  weir post a\n");
    assert_help(WORDS("box", "-h"), "Commands:\n  list      List them\n  purge     Remove them\n");
    assert_help(WORDS("box", "-h"), "Example:\n  weir box list\n  weir box purge\n");
    assert_help(WORDS("help", "box", "list"), "Usage: weir box list [FLAGS]\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(flags_take_either_form_and_mix_with_operands),
        cmocka_unit_test(two_dashes_end_the_flags),
        cmocka_unit_test(variables_stand_in_for_flags_that_were_not_given),
        cmocka_unit_test(a_sub_command_takes_its_parents_flags_on_either_side),
        cmocka_unit_test(a_command_that_passes_through_keeps_only_its_own_flags),
        cmocka_unit_test(wrong_usage_says_what_to_change),
        cmocka_unit_test(help_is_made_from_the_commands_table),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

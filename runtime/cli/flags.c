#include "cli/flags.h"

#include <stdlib.h>

#include "base/buffer.h"
#include "base/suggest.h"

typedef struct {
    cli_args *args;
    const char *const *words; /* Those not read yet. */
    size_t setting_capacity;
    bool flags_ended;
    error *err;
} parser;

const cli_flag *flags_at(const cli_args *args, size_t position) {
    const cli_command *owners[] = {args->command, args->parent};
    for (size_t i = 0; i < COUNT_OF(owners) && owners[i]; i++) {
        for (const cli_flag *flag = owners[i]->flags; flag && flag->name; flag++) {
            if (position-- == 0) return flag;
        }
    }
    return NULL;
}

flags_variable_name flags_variable(const cli_flag *flag) {
    flags_variable_name name = {"WEIR_"};
    size_t len = strlen(name.text);
    for (const char *c = flag->name; *c && len + 1 < sizeof name.text; c++)
        name.text[len++] = (char)(*c == '-' ? '_' : ascii_upper(*c));
    return name;
}

static bool refuse_unknown(error *err, const char *what, slice written, const char *dashes,
                           const suggestion *s) {
    if (!s->best) return error_set(err, ERROR_INVALID, "unknown %s \"%.*s\"", what, SLICE_ARG(written));
    return error_set(err, ERROR_INVALID, "unknown %s \"%.*s\" (did you mean \"%s%s\"?)", what,
                     SLICE_ARG(written), dashes, s->best);
}

static bool choose_command(parser *p, const cli_command *const *commands, const char *word) {
    suggestion s = {.word = slice_of(word)};
    for (; *commands; commands++) {
        if (strcmp((*commands)->name, word) == 0) {
            p->args->command = *commands;
            return true;
        }
        suggestion_consider(&s, (*commands)->name);
    }
    if (word[0] == '-') return error_set(p->err, ERROR_INVALID, "expected a command before \"%s\"", word);
    return refuse_unknown(p->err, "command", s.word, "", &s);
}

static bool choose_subcommand(parser *p, const char *word) {
    suggestion s = {.word = slice_of(word)};
    for (const cli_command *sub = p->args->command->subcommands; sub->name; sub++) {
        if (strcmp(sub->name, word) == 0) {
            p->args->parent = p->args->command;
            p->args->command = sub;
            return true;
        }
        suggestion_consider(&s, sub->name);
    }
    return refuse_unknown(p->err, "command", s.word, "", &s);
}

static bool is_set(const cli_args *args, const cli_flag *flag) {
    for (size_t i = 0; i < args->setting_count; i++) {
        if (args->settings[i].flag == flag) return true;
    }
    return false;
}

static bool add_setting(parser *p, cli_setting setting, slice written) {
    cli_args *args = p->args;
    slice word = slice_trim(slice_of(setting.value));
    if (!setting.flag->argument && !slice_is_one_of_nocase(word, "true yes on 1")) {
        if (!slice_is_one_of_nocase(word, "false no off 0"))
            return error_set(p->err, ERROR_INVALID, "%.*s is true or false, not \"%s\"", SLICE_ARG(written),
                             setting.value);
        setting.value = NULL;
    }
    if (!array_reserve(&args->settings, &p->setting_capacity, args->setting_count + 1, sizeof setting))
        return error_no_memory(p->err);
    args->settings[args->setting_count++] = setting;
    return true;
}

static bool take_operand(parser *p, const char *word) {
    if (p->args->command->subcommands) return choose_subcommand(p, word);
    if (p->args->operand_count == p->args->command->most_operands)
        return error_set(p->err, ERROR_INVALID, "unexpected argument \"%s\"", word);
    p->args->operands[p->args->operand_count++] = word;
    return true;
}

static bool take_flag(parser *p, const char *word) {
    slice written = {word, strcspn(word, "=")};
    suggestion s = {.word = slice_skip(written, strspn(word, "-"))};
    const cli_flag *flag;
    for (size_t i = 0; (flag = flags_at(p->args, i)); i++) {
        if (written.len == s.word.len + 2 && slice_is(s.word, flag->name)) break;
        suggestion_consider(&s, flag->name);
    }
    if (!flag && p->args->command->passes_through) return take_operand(p, word);
    if (!flag) return refuse_unknown(p->err, "flag", written, "--", &s);
    if (!flag->repeatable && is_set(p->args, flag))
        return error_set(p->err, ERROR_INVALID, "--%s is given twice", flag->name);

    const char *value = word[written.len] ? word + written.len + 1 : flag->argument ? NULL : "true";
    if (!value) {
        /* A value that starts with two dashes is far more often the next flag; "=" passes a real one. */
        if (!*p->words || strncmp(*p->words, "--", 2) == 0)
            return error_set(p->err, ERROR_INVALID, "--%s needs a value: %s", flag->name, flag->argument);
        value = *p->words++;
    }
    return add_setting(p, (cli_setting){flag, value}, written);
}

static bool take_variables(parser *p) {
    const cli_flag *flag;
    for (size_t i = 0; (flag = flags_at(p->args, i)); i++) {
        if (!flag->from_environment || is_set(p->args, flag)) continue;
        flags_variable_name name = flags_variable(flag);
        const char *value = getenv(name.text);
        if (value && *value && !add_setting(p, (cli_setting){flag, value, true}, slice_of(name.text)))
            return false;
    }
    return true;
}

static bool check_complete(const cli_args *args, error *err) {
    const cli_command *command = args->command;
    if (args->operand_count < command->fewest_operands)
        return error_set(err, ERROR_INVALID, "%s needs %s", command->name, command->operands);
    if (!command->subcommands) return true;
    buffer names = {0};
    for (const cli_command *sub = command->subcommands; sub->name; sub++)
        buffer_printf(&names, "%s%s", names.len ? ", " : "", sub->name);
    error_format(err, ERROR_INVALID, "%s needs one of: %s", command->name, buffer_text(&names));
    buffer_free(&names);
    return false;
}

static bool asks_for_help(const char *word) {
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

static bool take_word(parser *p) {
    const char *word = *p->words++;
    if (p->flags_ended || word[0] != '-' || !word[1]) return take_operand(p, word);
    if (strcmp(word, "--") != 0) return take_flag(p, word);
    p->flags_ended = true;
    return true;
}

flags_outcome flags_parse(const cli_command *const *commands, const char *const *words, cli_args *out,
                          error *err) {
    size_t count = 0;
    while (words[count])
        count++;
    *out = (cli_args){.operands = calloc(count + 1, sizeof(char *))};
    if (!out->operands) {
        (void)error_no_memory(err);
        return FLAGS_WRONG;
    }

    bool help = count == 0 || asks_for_help(words[0]) || strcmp(words[0], "help") == 0;
    parser p = {.args = out, .words = words + (help && count), .err = err};
    if (!*p.words) return FLAGS_HELP;
    if (!choose_command(&p, commands, *p.words++)) return FLAGS_WRONG;
    while (*p.words) {
        if (!p.flags_ended && asks_for_help(*p.words)) return FLAGS_HELP;
        if (!take_word(&p)) return FLAGS_WRONG;
    }
    if (help) return FLAGS_HELP;
    return check_complete(out, err) && take_variables(&p) ? FLAGS_RUN : FLAGS_WRONG;
}

void flags_free(cli_args *args) {
    free(args->operands);
    free(args->settings);
    *args = (cli_args){0};
}

#include "filter/cesql/lexer.h"

#include "base/utf8.h"

static const struct {
    const char *text;
    cesql_operator meaning;
} operators[] = {
    {"and", OPERATOR_AND},      {"or", OPERATOR_OR},
    {"xor", OPERATOR_XOR},      {"=", OPERATOR_EQUAL},
    {"!=", OPERATOR_NOT_EQUAL}, {"<>", OPERATOR_NOT_EQUAL},
    {"<", OPERATOR_LESS},       {"<=", OPERATOR_LESS_OR_EQUAL},
    {">", OPERATOR_GREATER},    {">=", OPERATOR_GREATER_OR_EQUAL},
    {"+", OPERATOR_ADD},        {"-", OPERATOR_SUBTRACT},
    {"*", OPERATOR_MULTIPLY},   {"/", OPERATOR_DIVIDE},
    {"%", OPERATOR_REMAINDER},
};

static cesql_operator operator_named(slice text) {
    for (size_t i = 0; i < COUNT_OF(operators); i++) {
        if (slice_equal_nocase(text, slice_of(operators[i].text))) return operators[i].meaning;
    }
    return OPERATOR_NONE;
}

static bool is_word_character(char c) {
    return ascii_is_alphanumeric(c) || c == '_';
}

static cesql_token scan_word(slice s) {
    cesql_token token = {TOKEN_DIGITS, {s.ptr, 0}};
    for (; token.text.len < s.len && is_word_character(s.ptr[token.text.len]); token.text.len++) {
        if (!ascii_is_digit(s.ptr[token.text.len])) token.kind = TOKEN_WORD;
    }
    return token;
}

static cesql_token scan_string(slice s) {
    char quote = s.ptr[0];
    for (size_t i = 1; i < s.len; i++) {
        bool doubled = s.ptr[i] == quote && i + 1 < s.len && s.ptr[i + 1] == quote;
        if (s.ptr[i] == '\\' || doubled) {
            i++;
        } else if (s.ptr[i] == quote) {
            return (cesql_token){TOKEN_STRING, slice_take(s, i + 1)};
        }
    }
    return (cesql_token){TOKEN_UNCLOSED_STRING, s};
}

static cesql_token scan_symbol(slice s) {
    uint32_t code_point;
    size_t len = operator_named(slice_take(s, 2)) ? 2 : utf8_decode(s, &code_point);
    return (cesql_token){TOKEN_SYMBOL, slice_take(s, MAX(len, 1))};
}

cesql_token cesql_next_token(slice *rest) {
    while (rest->len && !slice_trim(slice_take(*rest, 1)).len)
        *rest = slice_skip(*rest, 1);
    if (!rest->len) return (cesql_token){TOKEN_END, *rest};

    char first = rest->ptr[0];
    cesql_token token = is_word_character(first)        ? scan_word(*rest)
                        : first == '\'' || first == '"' ? scan_string(*rest)
                                                        : scan_symbol(*rest);
    token.binary = operator_named(token.text);
    *rest = slice_skip(*rest, token.text.len);
    return token;
}

slice cesql_unquote(arena *memory, slice token) {
    char *text = arena_alloc(memory, token.len);
    if (!text) return (slice){0};
    char quote = token.ptr[0];
    size_t len = 0;
    for (size_t i = 1; i + 1 < token.len; i++) {
        /* Only the quote can be escaped. Other backslashes stay, for LIKE to read. */
        if (token.ptr[i] == '\\' && token.ptr[i + 1] != quote) text[len++] = '\\';
        if (token.ptr[i] == '\\' || token.ptr[i] == quote) i++;
        text[len++] = token.ptr[i];
    }
    return (slice){text, len};
}

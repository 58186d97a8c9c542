#include "script/vm/pattern.h"

#include "script/vm/state.h"

enum { DEEPEST_MATCH = 200 };

/* The part of a pattern that stands for one character: "a", ".", "%d" or "[a-z]". */
typedef struct {
    const char *start, *end;
} item;

static bool between(char c, char low, char high) {
    return (unsigned char)c >= (unsigned char)low && (unsigned char)c <= (unsigned char)high;
}

/* Whether "%" and `name` stands for `c`. */
static bool escape_accepts(char name, char c) {
    bool in_class;
    switch (ascii_lower(name)) {
    case 'a':
        in_class = ascii_is_letter(c);
        break;
    case 'c':
        in_class = between(c, 0, 31) || c == 127;
        break;
    case 'd':
        in_class = ascii_is_digit(c);
        break;
    case 'g':
        in_class = between(c, '!', '~');
        break;
    case 'l':
        in_class = between(c, 'a', 'z');
        break;
    case 'p':
        in_class = between(c, '!', '~') && !ascii_is_alphanumeric(c);
        break;
    case 's':
        in_class = c == ' ' || between(c, '\t', '\r');
        break;
    case 'u':
        in_class = between(c, 'A', 'Z');
        break;
    case 'w':
        in_class = ascii_is_alphanumeric(c);
        break;
    case 'x':
        in_class = ascii_is_digit(c) || between(ascii_lower(c), 'a', 'f');
        break;
    case 'z':
        in_class = c == 0;
        break;
    default:
        return name == c;
    }
    return in_class == (name >= 'a');
}

static bool set_accepts(item set, char c) {
    const char *p = set.start + 1, *close = set.end - 1;
    bool negated = *p == '^', found = false;
    for (p += negated; p < close && !found;) {
        if (*p == '%') {
            found = escape_accepts(p[1], c);
            p += 2;
        } else if (p[1] == '-' && p + 2 < close) {
            found = between(c, p[0], p[2]);
            p += 3;
        } else {
            found = *p++ == c;
        }
    }
    return found != negated;
}

static item read_item(const pattern_matcher *m, const char *start) {
    const char *p = start + 1, *end = m->pattern_end;
    if (*start == '%') {
        if (p == end) vm_raise(m->L, "malformed pattern (ends with '%%')");
        return (item){start, p + 1};
    }
    if (*start != '[') return (item){start, p};
    if (p < end && *p == '^') p++;
    /* The first member may be "]". */
    for (const char *first = p; p < end; p += *p == '%' && p + 1 < end ? 2 : 1) {
        if (*p == ']' && p != first) return (item){start, p + 1};
    }
    vm_raise(m->L, "malformed pattern (missing ']')");
}

/* Every step of a match comes through here or through match_rest, so these two mind the budget. */
static bool item_accepts(const pattern_matcher *m, item it, const char *at) {
    vm_check_alarm(m->vm, m->L);
    if (at == m->subject_end) return false;
    if (*it.start == '%') return escape_accepts(it.start[1], *at);
    if (*it.start == '[') return set_accepts(it, *at);
    return *it.start == '.' || *it.start == *at;
}

static const char *match_rest(pattern_matcher *m, const char *at, const char *p);

static const char *match_most(pattern_matcher *m, const char *least, item it) {
    const char *at = least;
    while (item_accepts(m, it, at))
        at++;
    for (;; at--) {
        const char *end = match_rest(m, at, it.end + 1);
        if (end || at == least) return end;
    }
}

static const char *match_fewest(pattern_matcher *m, const char *at, item it) {
    for (;; at++) {
        const char *end = match_rest(m, at, it.end + 1);
        if (end || !item_accepts(m, it, at)) return end;
    }
}

/* In the next four, `p` is just after the characters that name the construct. */

static const char *open_capture(pattern_matcher *m, const char *at, const char *p) {
    if (m->capture_count == PATTERN_MAX_CAPTURES) vm_raise(m->L, "too many captures");
    bool is_position = p < m->pattern_end && *p == ')';
    m->captures[m->capture_count++] = (pattern_capture){at, is_position ? at : NULL, is_position};
    const char *end = match_rest(m, at, p + is_position);
    if (!end) m->capture_count--;
    return end;
}

static const char *close_capture(pattern_matcher *m, const char *at, const char *p) {
    int open = m->capture_count - 1;
    while (open >= 0 && m->captures[open].end)
        open--;
    if (open < 0) vm_raise(m->L, "invalid pattern capture");
    m->captures[open].end = at;
    const char *end = match_rest(m, at, p);
    if (!end) m->captures[open].end = NULL;
    return end;
}

static const char *skip_balanced(const pattern_matcher *m, const char *at, const char *p) {
    if (m->pattern_end - p < 2) vm_raise(m->L, "unbalanced pattern");
    if (at == m->subject_end || *at != p[0]) return NULL;
    for (size_t open = 1; ++at < m->subject_end;) {
        if (*at != p[1])
            open += *at == p[0];
        else if (--open == 0)
            return at + 1;
    }
    return NULL;
}

static const char *skip_frontier(const pattern_matcher *m, const char *at, const char **p) {
    if (*p == m->pattern_end || **p != '[') vm_raise(m->L, "missing '[' after '%%f' in pattern");
    item set = read_item(m, *p);
    *p = set.end;
    if (set_accepts(set, (char)(at == m->subject ? 0 : at[-1]))) return NULL;
    return set_accepts(set, (char)(at == m->subject_end ? 0 : *at)) ? at : NULL;
}

static const char *skip_captured(const pattern_matcher *m, const char *at, int number) {
    if (number < 1 || number > m->capture_count || !m->captures[number - 1].end)
        vm_raise(m->L, "invalid capture index");
    const pattern_capture *capture = &m->captures[number - 1];
    slice text = {capture->start, (size_t)(capture->end - capture->start)};
    if (capture->is_position || !slice_starts_with((slice){at, (size_t)(m->subject_end - at)}, text))
        return NULL;
    return at + text.len;
}

static bool starts_command(const pattern_matcher *m, const char *p) {
    return *p == '%' && p + 1 < m->pattern_end && (p[1] == 'b' || p[1] == 'f' || ascii_is_digit(p[1]));
}

/* "%b", "%f" or "%1". Moves `p` past it. */
static const char *skip_command(const pattern_matcher *m, const char *at, const char **p) {
    vm_check_alarm(m->vm, m->L);
    char name = (*p)[1];
    *p += 2;
    if (name == 'f') return skip_frontier(m, at, p);
    if (name != 'b') return skip_captured(m, at, name - '0');
    at = skip_balanced(m, at, *p);
    *p += 2;
    return at;
}

static const char *match_items(pattern_matcher *m, const char *at, const char *p) {
    while (at && p < m->pattern_end) {
        if (*p == '(') return open_capture(m, at, p + 1);
        if (*p == ')') return close_capture(m, at, p + 1);
        if (*p == '$' && p + 1 == m->pattern_end) return at == m->subject_end ? at : NULL;
        if (starts_command(m, p)) {
            at = skip_command(m, at, &p);
            continue;
        }
        item it = read_item(m, p);
        int repeat = it.end < m->pattern_end ? *it.end : 0;
        if (repeat == '*') return match_most(m, at, it);
        if (repeat == '-') return match_fewest(m, at, it);
        bool accepted = item_accepts(m, it, at);
        if (repeat == '+') return accepted ? match_most(m, at + 1, it) : NULL;
        p = it.end;
        if (repeat == '?') {
            const char *end = accepted ? match_rest(m, at + 1, p + 1) : NULL;
            if (end) return end;
            p++;
        } else {
            at = accepted ? at + 1 : NULL;
        }
    }
    return at;
}

static const char *match_rest(pattern_matcher *m, const char *at, const char *p) {
    vm_check_alarm(m->vm, m->L);
    if (++m->depth > DEEPEST_MATCH) vm_raise(m->L, "pattern too complex");
    const char *end = match_items(m, at, p);
    m->depth--;
    return end;
}

void pattern_prepare(pattern_matcher *m, lua_State *L, slice subject, slice pattern) {
    m->vm = vm_of(L);
    m->L = L;
    m->subject = subject.ptr;
    m->subject_end = subject.ptr + subject.len;
    m->pattern = pattern.ptr;
    m->pattern_end = pattern.ptr + pattern.len;
}

const char *pattern_match(pattern_matcher *m, const char *at) {
    m->depth = m->capture_count = 0;
    return match_rest(m, at, m->pattern);
}

slice pattern_search(pattern_matcher *m, const char *from) {
    for (;; from++) {
        const char *end = pattern_match(m, from);
        if (end) return (slice){from, (size_t)(end - from)};
        if (from == m->subject_end) return (slice){0};
    }
}

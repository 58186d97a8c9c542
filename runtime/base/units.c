#include "base/units.h"

#include <math.h>
#include <stdio.h>

typedef struct {
    char name[4];
    double worth;
} unit;

/* Each table is in rising order, and ends with a zero. */
static const unit time_units[] = {{"ms", 1}, {"s", 1e3}, {"m", 6e4}, {"h", 36e5}, {"d", 864e5}, {"", 0}};
static const unit iso_date_units[] = {{"d", 864e5}, {"w", 6048e5}, {"", 0}};
static const unit iso_time_units[] = {{"s", 1e3}, {"m", 6e4}, {"h", 36e5}, {"", 0}};
static const unit size_units[] = {{"B", 1},        {"KB", 0x1p10}, {"KiB", 0x1p10}, {"MB", 0x1p20},
                                  {"MiB", 0x1p20}, {"GB", 0x1p30}, {"GiB", 0x1p30}, {"TB", 0x1p40},
                                  {"TiB", 0x1p40}, {"", 0}};

static const double LARGEST = 0x1p53;

/* By hand, because strtod follows the host's locale. */
static bool read_number(slice *rest, double *value) {
    double digits = 0, divisor = 1;
    bool any = false, after_point = false;
    for (; rest->len; *rest = slice_skip(*rest, 1)) {
        char c = rest->ptr[0];
        if (c == '.' && !after_point) {
            after_point = true;
            continue;
        }
        if (!ascii_is_digit(c)) break;
        digits = digits * 10 + (c - '0');
        if (after_point) divisor *= 10;
        any = true;
    }
    *value = digits / divisor;
    return any;
}

/* What the unit at the start of `rest` is worth, or 0. */
static double read_unit(slice *rest, const unit *units) {
    slice name = slice_trim(*rest);
    size_t len = 0;
    while (len < name.len && ascii_is_letter(name.ptr[len]))
        len++;
    *rest = slice_trim(slice_skip(name, len));
    while (units->worth > 0 && !slice_equal_nocase(slice_take(name, len), slice_of(units->name)))
        units++;
    return units->worth;
}

/* Adds up terms like "1h30m". */
static bool add_terms(slice text, const unit *units, double *total) {
    while (text.len) {
        double amount;
        if (!read_number(&text, &amount)) return false;
        double worth = read_unit(&text, units);
        if (worth <= 0) return false;
        *total += amount * worth;
    }
    return *total < LARGEST;
}

static bool read_quantity(slice text, const unit *units, double bare_worth, double *total) {
    slice rest = text;
    double amount;
    if (!read_number(&rest, &amount)) return false;
    if (rest.len) return add_terms(text, units, total);
    *total = amount * bare_worth;
    return *total < LARGEST;
}

static bool read_iso_duration(slice text, double *ms) {
    size_t t = 0;
    while (t < text.len && ascii_lower(text.ptr[t]) != 't')
        t++;
    slice date = slice_take(text, t), time = slice_skip(text, t + 1);
    return (date.len || time.len) && add_terms(date, iso_date_units, ms) &&
           add_terms(time, iso_time_units, ms);
}

bool units_parse_duration(slice text, int64_t *ms, error *err) {
    text = slice_trim(text);
    double total = 0;
    bool read = slice_starts_with_nocase(text, SLICE("P")) ? read_iso_duration(slice_skip(text, 1), &total)
                                                           : read_quantity(text, time_units, 1e3, &total);
    if (!read)
        return error_set(err, ERROR_INVALID,
                         "\"%.*s\" is not a duration; write it like \"250ms\", \"5s\" or \"2h\"",
                         SLICE_ARG(text));
    *ms = total > 0 && total < 1 ? 1 : llround(total);
    return true;
}

bool units_parse_size(slice text, uint64_t *bytes, error *err) {
    text = slice_trim(text);
    double total = 0;
    if (!read_quantity(text, size_units, 1, &total))
        return error_set(err, ERROR_INVALID,
                         "\"%.*s\" is not a size; write it like \"64KB\", \"16MB\" or \"1GB\"",
                         SLICE_ARG(text));
    *bytes = (uint64_t)llround(total);
    return true;
}

static units_text describe(double amount, const unit *units) {
    const unit *best = units;
    for (; units->worth > 0 && units->worth <= amount; units++) {
        if (units->worth > best->worth) best = units;
    }
    long long tenths = llround(amount * 10 / best->worth);
    units_text out;
    if (tenths % 10)
        snprintf(out.text, sizeof out.text, "%lld.%d%s", tenths / 10, (int)(tenths % 10), best->name);
    else
        snprintf(out.text, sizeof out.text, "%lld%s", tenths / 10, best->name);
    return out;
}

units_text units_duration(int64_t ms) {
    return describe((double)MAX(ms, 0), time_units);
}

units_text units_size(uint64_t bytes) {
    return describe((double)bytes, size_units);
}

/* Letter case and white space as Unicode defines them, whatever the process's locale. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The simple mappings, of one character to one. */
uint32_t unicode_lower(uint32_t code_point);
uint32_t unicode_upper(uint32_t code_point);

bool unicode_is_space(uint32_t code_point);

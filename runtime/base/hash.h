/* A keyed 64-bit hash (SipHash-1-3). With a random key, senders cannot choose inputs that collide;
 * with a fixed one, the value is the same on every machine and in every version. */
#pragma once

#include "base/slice.h"

uint64_t hash_bytes(uint64_t key, slice s);

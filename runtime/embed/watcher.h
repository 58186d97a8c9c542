/* Reloads an engine when its files change. It looks at the files themselves a few times a second, on a
 * thread of its own: unlike notifications, that survives renames and swapped links, and works on any mount.
 */
#pragma once

#include "engine/engine.h"

typedef struct watcher watcher;

watcher *watcher_create(engine *e, error *err);

/* Waits for a reload that is under way. Takes NULL. */
void watcher_free(watcher *w);

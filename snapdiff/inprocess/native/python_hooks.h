/* Hooks on CPython's three allocators. */
#pragma once

#include <stdbool.h>

/* Return whether every allocation still passes the hooks. If not, blocks in the table may have been freed. */
bool python_hooks_are_reached(void);

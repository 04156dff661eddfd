/* Receives CPython's functions and offsets. */
#include "cpython.h"

Functions py;
Facts facts;

#define NAME(result, name, ...) #name " "

/* Return the names of the functions that `bind_python` needs, in its order. */
EXPORT const char *python_function_names(void) { return PYTHON_FUNCTIONS(NAME); }

EXPORT void bind_python(const Functions *functions, const Facts *known) {
    py = *functions;
    facts = *known;
}

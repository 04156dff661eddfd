/* `sys._current_frames()` makes frame objects for the threads of every interpreter, with this one's allocator. From
 * Python 3.12 on, another may have an allocator and a GIL of its own. It can then crash when it frees such a frame. */
#include "cpython.h"

/* Return the frames of the main interpreter's threads by their ids. */
EXPORT Object *main_interpreter_frames(void) {
    if (!has_subinterpreters()) return py.PyObject_CallMethod(facts.sys_module, "_current_frames", NULL);
    Object *frames = py.PyDict_New();
    ThreadState *thread = py.PyInterpreterState_ThreadHead(facts.main_interpreter);
    for (; frames && thread; thread = thread->next) {
        Object *frame = py.PyThreadState_GetFrame(thread);
        Object *id = frame ? py.PyLong_FromUnsignedLong(FIELD(unsigned long, thread, facts.thread_id)) : NULL;
        if (frame && (!id || py.PyDict_SetItem(frames, id, frame) < 0)) {
            py.Py_DecRef(frames);
            frames = NULL;
        }
        py.Py_DecRef(id);
        py.Py_DecRef(frame);
    }
    return frames;
}

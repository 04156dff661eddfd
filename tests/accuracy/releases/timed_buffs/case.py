"""Gives a player buffs that expire after a while, and cancels each early."""
from direct.showbase.DirectObject import DirectObject
from direct.task.TaskManagerGlobal import taskMgr

STEPS = 200


class Buff(DirectObject):
    def __init__(self):
        self.curve = [float(n) for n in range(100)]
        self.doMethodLater(60, self.expire, "expire")

    def expire(self, task):
        return task.done


def setup():
    taskMgr.step()


def step():
    Buff().removeAllTasks()
    taskMgr.step()

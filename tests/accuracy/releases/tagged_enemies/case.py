"""Tags each enemy's scene node with the enemy, for picking, and detaches the node when the enemy dies."""
from panda3d.core import NodePath

STEPS = 200
scene = NodePath("scene")


class Enemy:
    def __init__(self):
        self.route = [float(n) for n in range(100)]
        self.node = scene.attach_new_node("enemy")
        self.node.set_python_tag("owner", self)

    def die(self):
        self.node.detach_node()


def setup():
    scene.set_pos(0, 0, 0)


def step():
    Enemy().die()

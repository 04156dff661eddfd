"""Finds the containers that the program's code keeps from growing, by reading its bytecode.

`rules` judges one piece of code. `class_limits` applies that to the methods of a class, and `scope_limits` to functions
and loops. `evaluation` turns their symbolic limits into numbers, and `attributes` and `variables` record those.
"""

"""Names that the Unity reader puts among the bases of a type, for recognisers and redaction to go by.

Redacted snapshots store them, so their spelling is fixed.
"""

# The parts that a capture may leave out.
MANAGED_OBJECTS, NATIVE_OBJECTS, NATIVE_ALLOCATIONS = "managed objects", "native objects", "native allocations"
SCRIPTS = ("MonoBehaviour", "ScriptableObject", "EditorScriptableObject")  # native types that stand for a C# class
DESTROYED = "destroyed object"  # a shell whose native object is gone
CONTAINER_MEMORY = "memory of a native container"  # what UnsafeUtility hands out
GRAPHICS_BUFFER = "graphics buffer"

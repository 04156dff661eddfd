"""A racing game gives every tile its own copy of a material, and the renderer never lets one go."""

import copy

import snapdiff


class Texture:
    def __init__(self, side):
        self.pixels = bytearray(side * side * 4)


class Material:
    def __init__(self, name, texture):
        self.name = name
        self.texture = texture
        self.uniforms = {"roughness": 0.8, "tint": (0.2, 0.2, 0.2)}


class Renderer:
    def __init__(self):
        self.materials = []


class Game:
    def __init__(self):
        self.renderer = Renderer()
        self.asphalt = Material("Asphalt", Texture(32))
        self.tiles = []

    def build_track(self):
        self.tiles.clear()
        for position in range(40):
            material = copy.deepcopy(self.asphalt)
            self.renderer.materials.append(material)
            self.tiles.append({"position": position, "material": material})


snapdiff.start()
game = Game()
for number in range(4):
    for _ in range(30):
        game.build_track()
    snapdiff.capture(f"{number}.snapdiff")

"""Turns tables of cases into programs. A case has a name, the value of `xs`, and the body of a function of `n`.

The body may also keep a total in `used`. The program must have a list named `steps`, to which each function is added.
"""

import textwrap


def as_functions(cases):
    return "".join(
        f"xs, used = {value}, 0\n@steps.append\ndef _(n):\n global xs, used\n{textwrap.indent(body, ' ')}\n"
        .replace("xs", name).replace("used", f"{name}_used")
        for name, (value, body) in cases.items()
    )  # fmt: skip


def as_methods(cases):
    return "".join(
        f"class Of_{name}:\n def __init__(self): self.xs, self.used = {value}, 0\n def add(self, n):\n"
        + textwrap.indent(body.replace("xs", "self.xs").replace("used", "self.used"), "  ")
        + f"\n{name}_owner = Of_{name}()\nsteps.append({name}_owner.add)\n"
        for name, (value, body) in cases.items()
    )


def names_in(findings):
    """The globals that the findings' holders start from."""
    return {path.split(".")[1].split("[")[0] for found in findings for path in (found.holder, *found.other_holders)}

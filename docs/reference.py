"""A Griffe extension that prepares the package for the API reference."""

import re

import griffe


class Reference(griffe.Extension):
    def on_package(self, *, pkg, **_):
        """The public names are those that `__init__.pyi` imports. `__all__` has them only at run time."""
        pkg.exports = [name for name, target in pkg.imports.items() if target.startswith("cgpdg.")]

    def on_instance(self, *, obj, **_):
        """Markdown would take a bare example for a quotation."""
        if obj.docstring:
            obj.docstring.value = re.sub(r"(?m)^>>> .*(\n.+)*", "```pycon\n\\g<0>\n```", obj.docstring.value)

"""Prepares the package for the API reference, which Griffe reads from the source."""

import re

import griffe

import cgpdg


class Reference(griffe.Extension):
    def on_module_members(self, *, mod, **_):
        """Add the names that `cgpdg` imports on first use."""
        if mod.path == "cgpdg":
            for name, home in cgpdg._HOME_OF.items():
                mod.set_member(name, griffe.Alias(name, f"cgpdg.{home}.{name}"))
            mod.exports = list(cgpdg.__all__)

    def on_instance(self, *, obj, **_):
        """Fence the examples, which Markdown would take for quotations."""
        if obj.docstring:
            obj.docstring.value = re.sub(r"(?m)^>>> .*(\n.+)*", "```pycon\n\\g<0>\n```", obj.docstring.value)

"""The hook through which notebooks show our objects."""

import importlib


class Displayed:
    """Shown in a notebook by `cgpdg.view`, which is loaded only then."""

    def _repr_html_(self) -> str:
        return str(importlib.import_module("cgpdg.view.notebook").to_html(self))

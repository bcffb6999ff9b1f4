"""The standalone service.

The wheel installs this folder as `hooklane`, since many Django projects have a `config` of their own. So its
modules import each other relatively, and its dotted paths begin with `PACKAGE`.
"""

PACKAGE = __name__

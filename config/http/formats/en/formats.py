"""Django's own admin pages write a time as Hooklane's do, with its zone."""

DATETIME_FORMAT = "Y-m-d H:i:s T"

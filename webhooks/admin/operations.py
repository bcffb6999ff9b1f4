"""What an operator can do. Each operation is a door to the service function that the API calls too."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from django.db.models import Model

from webhooks.pages.forms import OperationForm


@dataclass(frozen=True)
class Done:
    # Shown to the operator and kept in the history, so it holds no secret.
    message: str
    # The row that it made, whose page comes next.
    made: Model | None = None
    # Shown in the response to the POST and nowhere else.
    secret: str = ""


@dataclass(frozen=True)
class Operation:
    """`run` takes the admin, the request, the row unless it is `for_list`, and the form's fields."""

    run: Callable[..., Done]
    label: str
    # With a form or a note, the operator sees a page first. Otherwise the button acts at once.
    form: type[OperationForm] | None = None
    note: str = ""
    # Only hides the button: the service function has the last word.
    offered: Callable[[Any], bool] = lambda row: True
    for_list: bool = False
    in_bulk: bool = False
    dangerous: bool = False

    @property
    def name(self) -> str:
        return self.run.__name__

    @property
    def permission(self) -> str:
        return self.name if self.name in ("add", "delete") else "change"

    @property
    def asks_first(self) -> bool:
        return bool(self.form or self.note)


def operation(label: str, **options: Any) -> Callable[[Callable[..., Done]], Operation]:
    """Decorates a method of `Pages`. Those named `add` and `delete` take the place of Django's own views."""
    return lambda run: Operation(run, label, **options)

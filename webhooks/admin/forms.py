"""Forms only turn text into values. The rules are the service functions', whose refusals they show."""

import re
from typing import Any

from django import forms

from webhooks import exact_json, json_input
from webhooks.admin.display import indented
from webhooks.errors import FieldRefusal, Invalid, Refusal


class OperationForm(forms.Form):
    """Its fields are named as the service function's arguments."""

    required_css_class = "required"

    def __init__(self, data: Any, *, row: Any, initial: dict[str, Any]) -> None:
        super().__init__(data, initial=initial, label_suffix="")
        if row is not None:
            self.initial.update(self.current_values(row))

    def current_values(self, row: Any) -> dict[str, Any]:
        return {}

    def arguments(self) -> dict[str, Any]:
        return self.cleaned_data

    def show_refusal(self, refusal: Refusal) -> None:
        if isinstance(refusal, FieldRefusal):
            # A member of an argument may have an input to itself, as `quota_qps` does.
            if (member := refusal.field + refusal.path.replace(".", "_")) in self.fields:
                return self.add_error(member, refusal.cause)
            if refusal.field in self.fields:
                return self.add_error(refusal.field, f"{refusal.path.removeprefix('.')}: {refusal.cause}")
        return self.add_error(None, worded(refusal))


class EditForm(OperationForm):
    """Passes on only what the operator changed."""

    def current_values(self, row: Any) -> dict[str, Any]:
        return {name: getattr(row, name) for name in self.fields}

    def arguments(self) -> dict[str, Any]:
        return {name: self.cleaned_data[name] for name in self.changed_data}


def worded(refusal: Refusal) -> str:
    return refusal.worded(lambda argument: argument.replace("_", " "))


def changes(fields: dict[str, Any]) -> str:
    return f"Changed {', '.join(fields).replace('_', ' ') or 'nothing'}."


def text_area(rows: int) -> forms.Textarea:
    return forms.Textarea({"rows": rows, "class": "hl-code", "spellcheck": "false"})


class SecretField(forms.CharField):
    """What was typed is never sent back to the browser."""

    def __init__(self, **options: Any) -> None:
        widget = forms.PasswordInput({"autocomplete": "new-password"})
        super().__init__(required=False, strip=False, empty_value=None, widget=widget, **options)


class TimeField(forms.DateTimeField):
    widget = forms.DateTimeInput({"type": "datetime-local", "step": "1"}, format="%Y-%m-%dT%H:%M:%S")


class WordsField(forms.Field):
    """A list, typed with spaces or commas between its items."""

    def __init__(self, item: forms.Field, **options: Any) -> None:
        super().__init__(required=False, **options)
        self.item = item

    def prepare_value(self, value: Any) -> Any:
        return ", ".join(map(str, value)) if isinstance(value, list) else value

    def to_python(self, value: Any) -> list[Any]:
        return [self.item.clean(word) for word in re.findall(r"[^\s,]+", value or "")]


class _Typed(str):
    """An input's text, as against a JSON string."""


class JsonField(forms.Field):
    def __init__(self, *, rows: int, **options: Any) -> None:
        super().__init__(required=False, widget=text_area(rows), **options)

    def prepare_value(self, value: Any) -> Any:
        return value if value is None or isinstance(value, _Typed) else indented(value)

    def bound_data(self, data: Any, initial: Any) -> Any:
        return _Typed(data or "")

    def to_python(self, value: Any) -> Any:
        if not (text := (value or "").strip()):
            return None
        try:
            parsed = json_input.decode(exact_json.DECODER, text, name="JSON")
            json_input.check_depth(text.encode(), name="JSON")
            json_input.check_text(parsed, name="JSON")
        except Invalid as error:
            raise forms.ValidationError(str(error)) from None
        return parsed

    def has_changed(self, initial: Any, data: Any) -> bool:
        # As text, because to Python 1 and true are equal.
        return (self.prepare_value(initial) or "").splitlines() != (data or "").strip().splitlines()

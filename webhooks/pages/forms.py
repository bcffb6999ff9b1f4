"""Forms only turn text into values. The rules are the service functions', whose refusals they show."""

import re
from contextlib import suppress
from typing import Any

from django import forms
from django.utils import timezone
from django.utils.crypto import salted_hmac
from django.utils.functional import cached_property

from webhooks import exact_json, json_input
from webhooks.errors import FieldRefusal, Invalid, Refusal
from webhooks.pages.display import indented

_LINE_BREAK = re.compile(r"\r\n?|\n")


class OperationForm(forms.Form):
    """Its fields are named as the service function's arguments."""

    required_css_class = "required"

    def __init__(self, data: Any, *, row: Any, initial: dict[str, Any]) -> None:
        super().__init__(data, initial=initial, label_suffix="")
        self.row = row

    def arguments(self) -> dict[str, Any]:
        return self.cleaned_data

    def latest(self, name: str) -> Any:
        """For a field that is saved together with another."""
        return self.cleaned_data[name]

    def show_refusal(self, refusal: Refusal) -> None:
        if isinstance(refusal, FieldRefusal):
            # A member of an argument may have an input to itself, as `quota_qps` does.
            if (member := refusal.field + refusal.path.replace(".", "_")) in self.fields:
                return self.add_error(member, refusal.cause)
            if refusal.field in self.fields:
                return self.add_error(refusal.field, f"{refusal.path.removeprefix('.')}: {refusal.cause}")
        return self.add_error(None, worded(refusal))


class EditForm(OperationForm):
    """Passes on only what was changed on this page, and never over what someone else has changed since."""

    def __init__(self, data: Any, *, row: Any, initial: dict[str, Any]) -> None:
        super().__init__(data, row=row, initial=initial)
        self._current = self.current_values(row) | {
            _digest_of(name): _digest(row, value) for name, value in self.behind_masks(row).items()
        }
        self.initial = self._current | _as_first_shown(data, self._current)

    @property
    def seen(self) -> str:
        """For a hidden input. Once a clash has been shown, saving again replaces what is stored."""
        shown = [key for name in self.changed_data for key in self._keys_of(name)] if self.is_bound else []
        return exact_json.dumps(dict(self.initial) | {key: self._current[key] for key in shown})

    @cached_property
    def changed_data(self) -> list[str]:
        return [name for name in self.fields if self._differs(name, self.initial[name])]

    def current_values(self, row: Any) -> dict[str, Any]:
        return {name: getattr(row, name) for name in self.fields}

    def behind_masks(self, row: Any) -> dict[str, Any]:
        """The true values of fields that are shown masked. The page gets only a keyed digest of each."""
        return {}

    def latest(self, name: str) -> Any:
        return self.cleaned_data[name] if name in self.changed_data else self._current[name]

    def clean(self) -> None:
        for name in self.changed_data:
            now = self._current[name]
            was_changed = any(
                exact_json.dumps(self._current[key]) != exact_json.dumps(self.initial[key])
                for key in self._keys_of(name)
            )
            if was_changed and self._differs(name, now):
                text = now if isinstance(now, str) else exact_json.dumps(now)
                self.add_error(
                    name,
                    f"Someone else has changed this to: {text or 'nothing'}. Save again to replace that.",
                )

    def arguments(self) -> dict[str, Any]:
        return {name: self.cleaned_data[name] for name in self.changed_data}

    def _keys_of(self, name: str) -> set[str]:
        return self._current.keys() & {name, _digest_of(name)}

    def _differs(self, name: str, value: Any) -> bool:
        """From what a browser would send, had it been shown this value."""
        field = self.fields[name]
        if isinstance(field, forms.CharField) and isinstance(value, str):
            # An input of one line drops line breaks.
            value = field.to_python(value if isinstance(field, TextField) else _LINE_BREAK.sub("", value))
        return field.has_changed(value, self[name].data)


def _digest_of(name: str) -> str:
    return f"{name} digest"


def _digest(row: Any, value: Any) -> str:
    return salted_hmac(f"hooklane.seen.{row.pk}", exact_json.dumps(value), algorithm="sha256").hexdigest()


def _as_first_shown(data: Any, current: dict[str, Any]) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        seen = exact_json.DECODER.decode((data or {}).get("seen", "{}"))
        if isinstance(seen, dict):
            return {name: seen[name] for name in seen.keys() & current.keys()}
    return {}


def worded(refusal: Refusal) -> str:
    return refusal.worded(lambda argument: argument.replace("_", " "))


def changes(fields: dict[str, Any]) -> str:
    return f"Changed {', '.join(fields).replace('_', ' ') or 'nothing'}."


def text_area(rows: int) -> forms.Textarea:
    return forms.Textarea({"rows": rows, "class": "hl-code", "spellcheck": "false"})


class TextField(forms.CharField):
    """For a textarea, whose line breaks a browser sends as CRLF."""

    def to_python(self, value: Any) -> str | None:
        return super().to_python(_LINE_BREAK.sub("\n", value or ""))


class SecretField(forms.CharField):
    """It keeps what was typed after an error, or the corrected form would be saved without it."""

    def __init__(self, **options: Any) -> None:
        widget = forms.PasswordInput({"autocomplete": "new-password"}, render_value=True)
        super().__init__(required=False, strip=False, empty_value=None, widget=widget, **options)


class TimeField(forms.DateTimeField):
    widget = forms.DateTimeInput({"type": "datetime-local", "step": "1"}, format="%Y-%m-%dT%H:%M:%S")

    def get_bound_field(self, form: Any, field_name: str) -> forms.BoundField:
        bound = super().get_bound_field(form, field_name)
        bound.label = f"{bound.label} ({timezone.get_current_timezone_name()})"
        return bound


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

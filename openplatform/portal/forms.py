"""The portal's forms. A subscription's are the admin's, in a customer's words."""

import re
from collections import Counter
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from django import forms
from django.utils import timezone

from openplatform.models import EventType
from openplatform.pages.subscription_forms import EditSubscriptionForm, SubscriptionFields, default_values
from openplatform.subscriptions import secrets
from webhooks import validation
from webhooks.errors import Refusal
from webhooks.pages.deliveries import for_customers
from webhooks.pages.forms import OperationForm, SecretField

HOUR, DAY = 3600, 86_400
AT_ONCE = (0, "At once")
# What is folded away until it is wanted.
FOLDS = {
    "Filter and body": ("filter", "body_template"),
    "Signature": ("sign_mode", "signature", "secret"),
    "Credentials": ("headers", "auth", "client_certificate", "client_key", "ca_certificate"),
    "Delivery": ("transport", "failure_policy", "max_concurrency", "rate_limit", "ordered"),
}


class _Topics(forms.Field):
    widget = forms.CheckboxSelectMultiple

    def to_python(self, value: Any) -> list[str]:
        return list(value or [])

    def has_changed(self, initial: Any, data: Any) -> bool:
        return not isinstance(initial, list | None) or sorted(map(str, initial or [])) != sorted(data or [])


class EndpointFields(SubscriptionFields):
    external_id = None  # type: ignore[assignment]
    url = forms.CharField(
        label="URL",
        required=False,
        widget=forms.TextInput({"placeholder": "https://example.com/webhooks", "inputmode": "url"}),
    )
    name = forms.CharField(required=False, help_text="Left empty, it is named after its host.")
    events = _Topics(required=False)  # type: ignore[assignment]

    types: list[EventType]

    def topics(self) -> list[tuple[str, str, bool]]:
        """Each with its label, and whether it is ticked. Those that are come first."""
        starts = [found[0] if (found := re.match("[^.:/]+[.:/]", kind.code)) else "" for kind in self.types]
        sizes, labels, chosen = Counter(starts), {}, self["events"].value() or []
        for start, kind in zip(starts, self.types, strict=True):
            if start and sizes[start] > 1:
                labels[f"{start}*"] = "All of these, and any that are added"
            labels[kind.code] = kind.label
        topics = dict.fromkeys([*map(str, chosen), *labels])
        return [(topic, labels.get(topic, ""), topic in chosen) for topic in topics]

    def folds(self) -> list[tuple[str, list[forms.BoundField], bool]]:
        """Each with its fields, and whether it is open."""
        folds = {
            title: [self[name] for name in names if name in self.fields] for title, names in FOLDS.items()
        }
        changed = self.changed_data if self.is_bound else []
        return [
            (title, its, any(one.errors or one.name in changed for one in its))
            for title, its in folds.items()
        ]

    def arguments(self) -> dict[str, Any]:
        fields = super().arguments()
        if not self.cleaned_data["name"]:
            fields["name"] = "Endpoint"
            with suppress(ValueError):
                fields["name"] = (urlsplit(self.cleaned_data["url"]).hostname or "Endpoint")[:200]
        return fields

    def show_refusal(self, refusal: Refusal) -> None:
        super().show_refusal(refusal)
        for name, errors in list(self.errors.items()):
            self.errors[name] = self.error_class([for_customers(str(error)) for error in errors])


class NewEndpointForm(EndpointFields):
    secret = SecretField(help_text="Left empty, one is made up.")

    def __init__(self, data: Any) -> None:
        super().__init__(data, row=None, initial=default_values())


class EditEndpointForm(EndpointFields, EditSubscriptionForm):
    pass


class RotateForm(OperationForm):
    overlap_seconds = forms.TypedChoiceField(
        label="The old secret stops",
        coerce=int,
        choices=[(DAY, "In a day"), (HOUR, "In an hour"), (7 * DAY, "In a week"), AT_ONCE],
        help_text="Until then, each request is signed with both.",
    )
    secret = SecretField(label="New secret", help_text="Left empty, one is made up.")

    def __init__(self, data: Any, *, row: Any, initial: dict[str, Any]) -> None:
        super().__init__(data, row=row, initial=initial)
        if cause := secrets.why_no_overlap(row):
            overlap: Any = self.fields["overlap_seconds"]
            overlap.choices, overlap.help_text = [AT_ONCE], f"The two can't overlap, as {cause}."


class _LocalTime(forms.DateTimeField):
    widget = forms.DateTimeInput({"type": "datetime-local"})


class LogFilters(forms.Form):
    """Its times are in the zone that the viewer's browser names."""

    id = forms.CharField(required=False, max_length=200, label="Event or delivery id")
    endpoint = forms.TypedChoiceField(required=False, coerce=int, empty_value=None)
    type = forms.ChoiceField(required=False)
    status = forms.ChoiceField(required=False)
    since = _LocalTime(required=False, label="From")
    until = _LocalTime(required=False, label="To")

    def __init__(self, query: Any, **choices: Any) -> None:
        super().__init__(query, label_suffix="", use_required_attribute=False)
        for name, its in choices.items():
            self.fields[name].choices = [("", "All"), *its]  # type: ignore[attr-defined]

    def chosen(self) -> dict[str, Any]:
        zone = ZoneInfo("UTC")
        with suppress(ValueError, LookupError, OSError):
            zone = ZoneInfo(self.data.get("zone", "UTC"))
        with timezone.override(zone):
            self.is_valid()
        values = {name: value for name, value in self.cleaned_data.items() if value}
        for name in values.keys() & {"since", "until"}:
            try:
                values[name] = validation.moment(values[name].replace(tzinfo=values[name].tzinfo or zone))
            except ValueError as error:
                self.add_error(name, str(error))
                del values[name]
        return values

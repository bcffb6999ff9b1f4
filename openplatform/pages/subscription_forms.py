"""The forms of a subscription."""

from collections.abc import Collection
from typing import Any

from django import forms
from django.forms.utils import pretty_name

from openplatform.models import EventType, ReplayJob, Subscription
from openplatform.subscriptions import replays
from openplatform.subscriptions.defaults import subscription_defaults
from webhooks.credentials import Undecryptable
from webhooks.pages import display
from webhooks.pages.forms import (
    EditForm,
    JsonField,
    OperationForm,
    SecretField,
    TextField,
    TimeField,
    WordsField,
    text_area,
)
from webhooks.transport.tls import Identity
from webhooks.wording import camel_case, counted

CREDENTIALS = ("headers", "auth", "tls")


def _pem(label: str, help_text: str = "") -> forms.Field:
    return TextField(label=label, required=False, widget=text_area(2), help_text=help_text)


class SubscriptionFields(OperationForm):
    """The page of a subscription shows these too."""

    name = forms.CharField()
    external_id = forms.CharField(
        required=False, empty_value=None, help_text="The platform's own name for it."
    )
    transport = forms.TypedChoiceField(
        empty_value=None,
        choices=Subscription.Transport,
        required=False,
        initial="push",
        help_text="With pull, the subscriber fetches, and has no URL.",
    )
    url = forms.CharField(label="URL", required=False)
    events = WordsField(forms.CharField(), help_text="Types, or wildcards such as cms.*. Empty means all.")
    filter = JsonField(rows=3, help_text='Such as {"status": ["paid", "shipped"], "total": {"$gte": 100}}.')
    body_template = JsonField(
        rows=3, help_text='JSON, such as "{{data}}" with its quotes, or {"text": "Paid: {{data.id}}"}.'
    )
    sign_mode = forms.ChoiceField(choices=Subscription.SignMode)
    signature = JsonField(
        rows=3,
        help_text='For the custom mode, such as {"header": "X-Hub-Signature-256", '
        '"value": "sha256={{signature}}", "content": "{{body}}"}.',
    )
    headers = JsonField(rows=3, help_text='Such as {"X-Token": "..."}. A masked value stays as it is.')
    auth = JsonField(
        rows=3,
        label="Credentials",
        help_text='{"type": "basic", "username": "...", "password": "..."}, or {"type": "oauth2", '
        '"tokenUrl": "...", "clientId": "...", "clientSecret": "..."}.',
    )
    client_certificate = _pem("Client certificate", "PEM, for mutual TLS.")
    client_key = _pem("Client key")
    ca_certificate = _pem("Private CA", "PEM, trusted for this subscription alone.")
    failure_policy = forms.TypedChoiceField(
        empty_value=None,
        choices=Subscription.FailurePolicy,
        required=False,
        initial="strict",
        help_text="Tolerant retries every failure, and disables only after five days without a success.",
    )
    max_concurrency = forms.IntegerField(label="Requests at once", initial=100)
    rate_limit = forms.IntegerField(
        label="Requests a second", required=False, help_text="Empty is unlimited."
    )
    ordered = forms.BooleanField(required=False, help_text="One at a time, in the order of publishing.")

    def arguments(self) -> dict[str, Any]:
        """Only what the operator changed."""
        fields = {name: self.cleaned_data[name] for name in self.changed_data}
        if fields.keys() & Identity._fields:
            fields["tls"] = {name: self.latest(name) for name in Identity._fields}
        return {name: value for name, value in fields.items() if name not in Identity._fields}


def default_values() -> dict[str, Any]:
    """Credentials among the defaults apply without being shown."""
    return {name: value for name, value in subscription_defaults().items() if name not in CREDENTIALS}


def values_of(subscription: Subscription) -> dict[str, Any]:
    # `url` raises while its key is missing, and the form is where a new one is set.
    apart = {
        "url": subscription.url_or_masked,
        **dict.fromkeys(Identity._fields, ""),
        **(subscription.tls or {}),
    }
    values = {
        name: getattr(subscription, name) for name in SubscriptionFields.base_fields.keys() - apart.keys()
    }
    for name in filter(values.get, ("signature", "auth")):
        values[name] = {camel_case(member): value for member, value in values[name].items()}
    return values | apart


def settings_shown(subscription: Subscription, *, but: Collection[str]) -> dict[str, object]:
    """Those that are set, by their labels."""
    values, shown = values_of(subscription), {}
    for name, field in SubscriptionFields.base_fields.items():
        if name not in but and (values[name] not in (None, "", {}) or name == "rate_limit"):
            shown[str(field.label or pretty_name(name))] = _setting(name, values[name])
    if subscription.public_key:
        shown["Public key"] = display.code(subscription.public_key)
    return shown


def _setting(name: str, value: object) -> object:
    if isinstance(value, dict) or name == "body_template":
        return display.code(display.indented(value))
    if isinstance(value, list):
        return display.codes(value) or "All"
    return "No limit" if value is None else display.shown(value)


class NewSubscriptionForm(SubscriptionFields):
    client_id = forms.CharField(label="App", required=False, empty_value=None, help_text="Its client id.")
    all_apps = forms.BooleanField(
        required=False, help_text="In place of an app: the platform's own, for every event."
    )
    secret = SecretField(help_text="Left empty, one is made up.")
    field_order = ("client_id", "all_apps")

    def __init__(self, data: Any, *, row: Any, initial: dict[str, Any]) -> None:
        super().__init__(data, row=row, initial=default_values() | {"client_id": initial.get("client_id")})

    def arguments(self) -> dict[str, Any]:
        return super().arguments() | {"client_id": self.cleaned_data["client_id"]}


class EditSubscriptionForm(SubscriptionFields, EditForm):
    def current_values(self, row: Subscription) -> dict[str, Any]:
        return {name: value for name, value in values_of(row).items() if name in self.fields}

    def behind_masks(self, row: Subscription) -> dict[str, Any]:
        try:
            stored = row.credentials
        except Undecryptable:
            return {}
        return {"headers": stored.headers, "auth": stored.auth, **stored.tls}


def so_many(events: int, is_exact: bool) -> str:
    return f"{'' if is_exact else 'up to '}{counted(events, 'event')}"


class CatchUpForm(OperationForm):
    kind = ReplayJob.Kind.CATCH_UP
    since = TimeField(required=False, help_text="Empty means all that is kept since it was created.")

    def forecast(self) -> str:
        return f"With no span given, this sends {so_many(*replays.would_send(self.row, self.kind))}."


class RecoverForm(CatchUpForm):
    kind = ReplayJob.Kind.RECOVER
    until = TimeField(required=False, help_text="Empty means now.")

    def arguments(self) -> dict[str, Any]:
        return self.cleaned_data | {"since": self.cleaned_data["since"] or self.row.created_at}


class ReplayForm(RecoverForm):
    kind = ReplayJob.Kind.REPLAY_MISSED


class ExampleForm(OperationForm):
    type = forms.ChoiceField(
        choices=lambda: (
            EventType.objects.filter(archived=False, example__isnull=False)
            .order_by("code")
            .values_list("code", "code")
        )
    )


class NewSecretForm(OperationForm):
    overlap_seconds = forms.IntegerField(
        label="Overlap, in seconds", initial=0, help_text="Requests are signed with both secrets for so long."
    )
    secret = SecretField(help_text="Left empty, one is made up.")

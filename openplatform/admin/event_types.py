"""The catalogue of event types."""

from typing import Any

from django import forms
from django.contrib import admin
from django.http import HttpRequest

from openplatform.events import catalogue
from openplatform.models import EventType
from webhooks.admin.operations import Done, operation
from webhooks.admin.pages import Pages
from webhooks.errors import Conflict
from webhooks.pages import display
from webhooks.pages.forms import EditForm, JsonField, OperationForm, TextField, changes


class TypeFields(OperationForm):
    label = forms.CharField(required=False)
    description = TextField(required=False, widget=forms.Textarea({"rows": 3}))
    schema = JsonField(rows=12, help_text="A JSON Schema that the data of each event must meet.")
    example = JsonField(rows=6, help_text="An event's data, for tests and for the API's docs.")
    archived = forms.BooleanField(required=False, help_text="It can't be published or newly subscribed to.")


class NewTypeForm(TypeFields):
    code = forms.CharField(help_text="Such as order.created.")
    field_order = ("code",)


class EditTypeForm(EditForm, TypeFields):
    pass


@admin.register(EventType)
class EventTypePages(Pages):
    list_display = ("code", "label", "has_schema", "is_archived")
    ordering = ("code",)
    search_fields = ("code", "label")

    @admin.display(description="Schema")
    def has_schema(self, kind: EventType) -> object:
        return display.shown(bool(kind.schema_version))

    @admin.display(description="Archived")
    def is_archived(self, kind: EventType) -> object:
        return display.shown(kind.archived)

    def facts(self, kind: EventType) -> dict[str, object]:
        deliveries = display.page_url("webhooks_delivery", event_type=kind.code)
        return {
            "Label": kind.label,
            "Description": kind.description,
            "Archived": kind.archived,
            "Example": None if kind.example is None else display.code(display.indented(kind.example)),
            "Deliveries": display.link(deliveries, "Of this type"),
        }

    def details(self, request: HttpRequest, kind: EventType) -> dict[str, Any]:
        if kind.schema is None:
            return {}
        return {"document": {"title": "Schema", "text": display.indented(kind.schema)}}

    @operation("Add an event type", form=NewTypeForm, for_list=True)
    def add(self, request: HttpRequest, code: str, **fields: Any) -> Done:
        if EventType.objects.filter(code=code).exists():
            raise Conflict("code", "this type exists already")
        return Done(f"Added the type {code}.", made=catalogue.put_event_type(code, **fields))

    @operation("Edit", form=EditTypeForm)
    def edit(self, request: HttpRequest, kind: EventType, **fields: Any) -> Done:
        catalogue.put_event_type(kind.code, **fields)
        return Done(changes(fields))

    @operation(
        "Delete",
        note="Only a type that no event and no subscription uses can be deleted.",
        offered=lambda kind: kind.code not in catalogue.BUILT_IN,
        dangerous=True,
    )
    def delete(self, request: HttpRequest, kind: EventType) -> Done:
        catalogue.delete_event_type(kind.code)
        return Done(f"Deleted the type {kind}.")

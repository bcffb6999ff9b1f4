"""Words an app's notices as one plain-text mail. It shows no URL, since even a path can be a credential."""

from datetime import UTC
from urllib.parse import quote

from django.core.mail import EmailMessage
from django.db.models import Count, Max, QuerySet

from openplatform.events import audiences
from openplatform.models import App, Notice, Subscription
from webhooks.conf import conf
from webhooks.db.times import aware
from webhooks.wording import counted, printable

MOST_SUBSCRIPTIONS = 20
LONGEST_TEXT = 300


def compose(app: App, notices: QuerySet[Notice]) -> EmailMessage | None:
    """None where there is nothing that the owner may be told."""
    disabled = sorted(set(notices.filter(auto_disabled=True).values_list("subscription_id", flat=True)))
    visible = notices.exclude(audience__in=audiences.withdrawn(app.pk))
    groups = list(
        visible.values_list("subscription_id").annotate(count=Count("pk"), last=Max("pk")).order_by("-count")
    )
    if not groups and not disabled:
        return None
    shown = groups[:MOST_SUBSCRIPTIONS]
    latest = Notice.objects.in_bulk([last for *_, last in shown])
    names = dict(Subscription.objects.filter(app=app).values_list("pk", "name"))

    def named(subscription_id: int) -> str:
        name = names.get(subscription_id)
        return f"Subscription {subscription_id} ({'deleted' if name is None else _one_line(name)})"

    page = conf().portal.page_url.replace("{clientId}", quote(app.client_id, safe=""))
    headlines, lines = [], [f"App: {_one_line(app.name)} ({app.client_id})", ""]
    if disabled:
        headlines.append(f"{counted(len(disabled), 'subscription')} disabled")
        lines += ["Disabled automatically:", *(f"  {named(pk)}" for pk in disabled), ""]
        how = (
            "press Enable and catch up on the page below"
            if page
            else "call POST /api/app-webhooks/{id}/catch-up"
        )
        lines += [
            "A disabled subscription gets no events. Mend its receiver, and then",
            f"{how}.",
            "That sends all that it has missed.",
            "",
        ]
    if groups:
        total = sum(count for _, count, _ in groups)
        headlines.append(f"{counted(total, 'delivery', 'deliveries')} failed")
        lines.append("Failed, with no retry left:")
        for subscription_id, count, last in shown:
            lines.append(f"  {named(subscription_id)}: {counted(count, 'delivery', 'deliveries')}")
            if notice := latest.get(last):
                when = f"{aware(notice.created_at).astimezone(UTC):%Y-%m-%d %H:%M} UTC"
                lines.append(f"    Last: delivery {notice.delivery_id}, {when}: {_one_line(notice.detail)}")
        if more := len(groups) - len(shown):
            lines.append(f"  and {counted(more, 'more subscription')}")
        lines += ["", f"GET /api/notifications lists each one, as {Notice.DELIVERY_FAILED}."]
    if page:
        lines += ["", f"Your webhooks: {page}"]
    return EmailMessage(
        subject=f"Webhooks of {app.client_id}: {', '.join(headlines)}",
        body="\n".join(lines) + "\n",
        to=[app.owner_email],
        headers={"Auto-Submitted": "auto-generated"},
    )


def _one_line(text: str) -> str:
    return printable(text[:LONGEST_TEXT])

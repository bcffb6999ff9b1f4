"""A replay job, with the test in the place of a worker."""

import pytest

import openplatform
from openplatform.subscriptions import jobs

pytestmark = pytest.mark.django_db


def test_a_job_whose_subscription_is_disabled_fails_with_that_cause():
    hook = openplatform.create_subscription(
        openplatform.create_app(name="Shop"), name="Hook", transport="pull"
    )
    job = jobs.catch_up(hook)
    openplatform.update_subscription(hook, status="disabled")

    jobs.advance_a_job()

    job.refresh_from_db()
    assert (jobs.progress_of(job).status, job.error) == ("failed", "The subscription was disabled")

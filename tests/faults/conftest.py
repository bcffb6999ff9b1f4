import pytest

from tests.faults.reconciliation import reconcile
from tests.faults.traffic import Traffic


@pytest.fixture
def survive():
    """Puts a stack through a fault under traffic, and returns the reconciled balance."""

    def run(stack, fault, seconds=1.0):
        stack.start()
        with Traffic(stack) as traffic:
            traffic.wait_for_flow()
            balance = reconcile(traffic, fault.inflict(traffic, seconds).risky_spans)
        assert all(process.running for process in [stack.web, *stack.workers, stack.beat])
        return balance

    return run

"""The policy that a task's network settings and an adapter's own lead to."""

import pytest

from bulkhead.adapters._secrets import is_listed
from bulkhead.adapters._settings import Access, BuildAccess

OPENINGS = [{"allow": ["a.test"]}, {"ask": ["a.test"]}, {"profiles": ["github-read"]}]


def given(policy):
    return {name: value for name, value in policy.items() if value}


def test_nothing_is_allowed_by_default():
    assert given(Access().policy()) == {}


def test_every_setting_reaches_the_policy():
    fields = {"allow": ["a"], "deny": ["b"], "ask": ["c"], "profiles": ["d"], "internet": True}

    assert Access(**fields).policy() == fields


@pytest.mark.parametrize("fields", [{"alow": ["a.test"]}, {"allow": "a.test"}])
def test_a_mistaken_setting_is_refused(fields):
    with pytest.raises(ValueError, match=r"al+ow"):
        Access(**fields)


@pytest.mark.parametrize(
    ("fields", "policy"),
    [
        ({}, {"internet": True}),
        ({"secrets": ["token"]}, {"internet": True}),
        ({"deny": ["a.test"]}, {"internet": True, "deny": ["a.test"]}),
        ({"internet": False}, {}),
        ({"internet": True, "ask": ["a.test"]}, {"internet": True, "ask": ["a.test"]}),
        *((each, each) for each in OPENINGS),
    ],
)
def test_a_task_that_expects_the_internet_has_it_unless_we_narrow_it(fields, policy):
    assert given(Access(**fields).policy_within_internet()) == policy


@pytest.mark.parametrize("fields", [{}, {"internet": True}, *OPENINGS])
def test_no_setting_opens_a_task_without_a_network(fields):
    assert Access(**fields).policy_within([]) == {}


def test_a_tasks_list_can_be_narrowed_but_not_widened():
    policy = Access(internet=True, deny=["b.a.test"]).policy_within(["*.a.test"])

    assert policy == {"allow": ["*.a.test"], "deny": ["b.a.test"]}


@pytest.mark.parametrize("bound", ["a.test", "a.test:8443", "c.b.test", "*.b.test", "*.c.b.test"])
def test_a_secrets_host_may_be_within_a_tasks_list(bound):
    assert is_listed(bound, ["a.test", "*.b.test"])
    assert not is_listed(bound, [])


@pytest.mark.parametrize("bound", ["c.a.test", "*.a.test", "b.test", "cb.test", "*.test"])
def test_a_secrets_host_may_reach_beyond_a_tasks_list(bound):
    assert not is_listed(bound, ["a.test", "*.b.test"])


@pytest.mark.parametrize("fields", OPENINGS)
def test_what_cannot_be_combined_with_a_tasks_list_is_refused(fields):
    with pytest.raises(ValueError, match="its own list"):
        Access(**fields).policy_within(["b.test"])


def test_a_build_has_the_internet_unless_it_has_rules():
    assert BuildAccess().build_policy() == {"internet": True}
    assert BuildAccess(build_allow=[]).build_policy() == {"allow": []}

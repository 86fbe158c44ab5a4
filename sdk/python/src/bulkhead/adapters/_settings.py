"""The settings that the adapters share, and the egress policies that follow from them."""

from collections.abc import Sequence

from pydantic import BaseModel, ConfigDict, Field

from bulkhead import SandboxOptions
from bulkhead.types import Policy


class Access(BaseModel):
    """What a sandbox may reach. docs/egress.md has the grammar of rules."""

    model_config = ConfigDict(extra="forbid")

    allow: tuple[str, ...] = Field(default=(), description="Rules for what is allowed.")
    deny: tuple[str, ...] = Field(default=(), description="Rules for what is denied.")
    ask: tuple[str, ...] = Field(default=(), description="Rules for what needs an approval.")
    profiles: tuple[str, ...] = Field(default=(), description="Named policies to add.")
    internet: bool | None = Field(default=None, description="Allow every public host.")
    secrets: tuple[str, ...] = Field(default=(), description="Each is NAME or NAME=VARIABLE.")

    def policy(self) -> Policy:
        """For a task that says nothing about its network."""
        return {
            "allow": list(self.allow),
            "deny": list(self.deny),
            "ask": list(self.ask),
            "profiles": list(self.profiles),
            "internet": bool(self.internet),
        }

    def policy_within_internet(self) -> Policy:
        """For a task that expects the internet. It gets that, unless we name what to allow."""
        policy = self.policy()
        if self.internet is None:
            policy["internet"] = not (self.allow or self.profiles or self.ask)
        return policy

    def policy_within(self, hosts: Sequence[str]) -> Policy:
        """For a task that may reach only these hosts, which may be none."""
        if not hosts:
            return {}
        if self.allow or self.profiles or self.ask:
            raise ValueError(
                "the task has its own list of allowed hosts, which Bulkhead's allow, ask and "
                "profiles cannot be combined with; change that list, or narrow it with deny"
            )
        return {"allow": list(hosts), "deny": list(self.deny)}


class BuildAccess(BaseModel):
    """What the build of a task's Dockerfile or image may reach."""

    model_config = ConfigDict(extra="forbid")

    build_allow: tuple[str, ...] | None = Field(
        default=None, description="Rules for a build. Without them it has the internet."
    )
    build_secrets: tuple[str, ...] = Field(default=(), description="Secrets for RUN steps.")
    registry_secrets: tuple[str, ...] = Field(default=(), description="Secrets for pulls.")

    def build_policy(self) -> Policy:
        # In Docker too, a task's network settings do not apply to its build.
        return {"internet": True} if self.build_allow is None else {"allow": list(self.build_allow)}


class SandboxSettings(Access):
    """A whole sandbox. What is left out comes from the template or the host."""

    template: str | None = None
    cpus: int | None = None
    memory_mib: int | None = None
    disk_mib: int | None = None
    env: dict[str, str] = Field(default_factory=dict)
    labels: dict[str, str] = Field(default_factory=dict)

    def sandbox_options(self, framework: str) -> SandboxOptions:
        return {
            "template": self.template,
            "cpus": self.cpus,
            "memory_mib": self.memory_mib,
            "disk_mib": self.disk_mib,
            "env": self.env,
            "labels": {**self.labels, "made-by": framework},
            "policy": self.policy(),
            "secrets": self.secrets,
        }

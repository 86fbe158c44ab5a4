# Claude Code, Codex CLI and OpenCode, from their makers' packages.
ARG BASE=base
FROM $BASE
RUN npm install --global --cache /tmp/npm --no-audit --no-fund --no-update-notifier \
        @anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.4 opencode-ai@1.19.5 && \
    rm -r /tmp/npm
# The VM is the sandbox, so Codex needs none of its own. Its key is the placeholder in the variable.
COPY <<'END' /etc/codex/config.toml
sandbox_mode = "danger-full-access"
approval_policy = "never"
check_for_update_on_startup = false
model_provider = "bulkhead"

[model_providers.bulkhead]
name = "OpenAI"
base_url = "https://api.openai.com/v1"
env_key = "OPENAI_API_KEY"
END
# Claude Code's first start would otherwise ask for a login, and for hosts that are denied.
COPY <<'END' /root/.claude.json
{"hasCompletedOnboarding": true}
END
ENV IS_SANDBOX=1 CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 OPENCODE_DISABLE_AUTOUPDATE=1
ENV PIP_BREAK_SYSTEM_PACKAGES=1 PIP_ROOT_USER_ACTION=ignore

# Written by `scripts/python-sdk generate` from the CLI's tables. Do not edit.
"""The profiles and the services that come with Bulkhead."""

from typing import Any

PROFILES = ["anthropic", "gemini", "github-read", "gitlab-read", "mistral", "openai", "openrouter"]
SERVICES: dict[str, Any] = {
    "anthropic": {
        "variables": ["ANTHROPIC_API_KEY"],
        "bindings": [{"host": "api.anthropic.com", "header": "x-api-key: {}"}],
        "remove": ["Authorization", "Cookie"],
    },
    "openai": {
        "variables": ["OPENAI_API_KEY"],
        "bindings": [{"host": "api.openai.com"}],
        "remove": ["api-key", "Cookie", "Sec-WebSocket-Protocol"],
    },
    "gemini": {
        "variables": ["GEMINI_API_KEY"],
        "bindings": [{"host": "generativelanguage.googleapis.com", "header": "x-goog-api-key: {}"}],
        "remove": ["Authorization", "Cookie", "?key", "?$key", "?access_token", "?oauth_token"],
    },
    "github": {
        "variables": ["GH_TOKEN", "GITHUB_TOKEN"],
        "bindings": [{"host": "api.github.com"}, {"host": "uploads.github.com"}],
        "git": {"host": "github.com", "header": "Authorization: Basic x-access-token:{}"},
        "remove": ["Cookie", "?access_token"],
    },
    "gitlab": {
        "variables": ["GITLAB_TOKEN"],
        "bindings": [{"host": "gitlab.com", "paths": ["/api"]}],
        "git": {"host": "gitlab.com", "header": "Authorization: Basic oauth2:{}"},
        "remove": [
            "Private-Token",
            "Job-Token",
            "Deploy-Token",
            "Cookie",
            "?private_token",
            "?access_token",
            "?job_token",
        ],
    },
    "npm": {"variables": ["NPM_TOKEN", "NODE_AUTH_TOKEN"], "bindings": [{}], "remove": ["Cookie"]},
    "pypi": {
        "variables": ["TWINE_PASSWORD", "UV_PUBLISH_TOKEN"],
        "bindings": [{"header": "Authorization: Basic __token__:{}"}],
        "remove": ["Cookie"],
    },
}

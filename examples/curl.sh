#!/bin/bash
# Creates a sandbox, uploads a script, streams its output and downloads its result.
# It needs BULKHEAD_URL and BULKHEAD_API_KEY: eval "$(sudo bulkhead env)"
set -euo pipefail

# api METHOD PATH [CURL OPTION]... The key is kept off the command line, where others could see it.
api() {
    curl --silent --show-error --fail-with-body --no-buffer --request "$1" \
        --header @<(echo "Authorization: Bearer $BULKHEAD_API_KEY") "$BULKHEAD_URL/api/v1$2" "${@:3}"
}

created=$(api POST /sandboxes --data '{"labels": {"example": "curl"}}')
sandbox=/sandboxes/$(grep -o '"id":"[a-z0-9]*"' <<<"$created" | cut -d'"' -f4)
trap 'api DELETE "$sandbox"' EXIT

echo 'echo working; expr 6 \* 7 >answer' | api PUT "$sandbox/files?path=job.sh" --upload-file -
echo
api POST "$sandbox/commands" --data '{"shell": "sh job.sh", "timeout_ms": 60000}'
api GET "$sandbox/files?path=answer"
